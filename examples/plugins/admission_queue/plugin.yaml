name: admission_queue
version: 1.0.0
description: Holds back messages that begin with "later:", and hands each to the agent after a delay.
provides_hooks: [post_gateway_admission, on_timer, on_user_erase]
