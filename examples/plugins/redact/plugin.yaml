name: redact
version: 1.0.0
description: Takes e-mail addresses out of all that the bot sends. It is written in JavaScript.
command: [node, index.mjs]
provides_hooks: [pre_gateway_send]
