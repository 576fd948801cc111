name: business_hours
version: 1.0.0
description: Answers by itself outside business hours, and gives the questions to the agent at opening time.
provides_hooks: [post_gateway_admission, on_timer]
