name: "PLUGIN_NAME"
version: 0.1.0
description: Answers "ping" without the agent, and says goodbye when a session ends.
provides_hooks:
  - post_gateway_admission
  - on_session_finalize
