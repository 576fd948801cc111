name: redact
version: 1.0.0
description: Removes e-mail addresses from everything that the bot sends. It is written in JavaScript.
command: [node, index.mjs]
provides_hooks: [pre_gateway_send]
