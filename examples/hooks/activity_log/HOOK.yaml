name: activity_log
description: Appends a line of JSON to activity.jsonl in the home folder for each event.
events:
  - gateway:startup
  - session:*
  - agent:*
  - command:*
  - on_user_erase
