# At https://api.slack.com/apps, choose Create New App, then From a manifest, and paste this. See docs/slack.md.
display_information:
  name: Lanegate
  description: Answers with an AI agent
features:
  app_home:
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  bot_user:
    display_name: Lanegate
    always_online: true
  slash_commands:
    - command: /lanegate
      description: Any command, such as status
      usage_hint: help
    - command: /new
      description: End this conversation and start a new one
    - command: /stop
      description: Stop the running turn
    - command: /whoami
      description: Show your id and role
    - command: /pause
      description: Pause the bot (admins only)
      usage_hint: "[here] [2h | off]"
oauth_config:
  scopes:
    bot:
      - app_mentions:read
      - channels:history
      - channels:read
      - chat:write
      - commands
      - files:read
      - files:write
      - groups:history
      - groups:read
      - im:history
      - im:read
      - mpim:history
      - mpim:read
      - reactions:read
      - reactions:write
      - usergroups:read
      - users:read
settings:
  event_subscriptions:
    bot_events:
      - app_mention
      - app_uninstalled
      - channel_left
      - group_left
      - message.channels
      - message.groups
      - message.im
      - message.mpim
      - reaction_added
      - reaction_removed
      - tokens_revoked
  interactivity:
    is_enabled: true
  socket_mode_enabled: true
  org_deploy_enabled: false
  token_rotation_enabled: false
