name: admission_queue
version: 1.0.0
description: Queues "later ..." messages, and hands each to the agent when its time comes.
provides_hooks: [post_gateway_admission, on_startup]
