name: topic_alert
version: 1.0.0
description: Alerts a forum topic when a turn fails.
provides_hooks: [on_session_end]
