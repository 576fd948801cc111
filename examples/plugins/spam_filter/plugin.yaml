name: spam_filter
version: 1.0.0
description: Asks the model whether a message is spam, and keeps spam from the agent.
provides_hooks: [post_gateway_admission]
