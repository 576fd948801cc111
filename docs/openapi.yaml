openapi: 3.0.3
info:
  title: Lanegate
  version: "1"
  description: >-
    The routes of the gateway's listener. A body is JSON in UTF-8, of up to 1 MiB and 127 levels. Routes under
    /dashboard serve the built-in page, and may change with it.
  license: { name: MIT OR Apache-2.0 }
security:
  - token: []
paths:
  /healthz:
    get:
      operationId: health
      summary: Whether the gateway can do its job. With the token, the reasons too.
      security: [{}, { token: [] }]
      responses:
        "200": { $ref: "#/components/responses/Health" }
        "503": { $ref: "#/components/responses/Health" }
  /metrics:
    get:
      operationId: metrics
      summary: Counts and times, in Prometheus's text format.
      responses:
        "200":
          description: The metrics.
          content: { text/plain: { schema: { type: string } } }
        default: { $ref: "#/components/responses/Problem" }
  /openapi.json:
    get:
      operationId: openapi
      summary: This description.
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /v1/messages:
    post:
      operationId: postMessage
      summary: Puts a message through the whole pipeline, as a DM on the platform `http`.
      parameters: [{ $ref: "#/components/parameters/IdempotencyKey" }]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [chat_id, user_id, text]
              additionalProperties: false
              properties:
                chat_id: { $ref: "#/components/schemas/Id" }
                user_id: { $ref: "#/components/schemas/Id" }
                user_name: { $ref: "#/components/schemas/OptionalId" }
                text: { $ref: "#/components/schemas/Text" }
                idempotency_key: { $ref: "#/components/schemas/OptionalId" }
                wait_seconds:
                  description: How long to wait for the outcome. More than 300 counts as 300.
                  type: integer
                  format: int64
                  nullable: true
                  minimum: 0
                  default: 300
      responses:
        "200":
          description: It has an outcome.
          content: { application/json: { schema: { $ref: "#/components/schemas/Answer" } } }
        "202":
          description: >-
            It is stored and still pending: the wait is over, its turn asks something in `replies`, or a failing send hook
            holds its answer. Post it again
            with its `idempotency_key` to go on waiting.
          content: { application/json: { schema: { $ref: "#/components/schemas/Answer" } } }
        default: { $ref: "#/components/responses/Problem" }
  /v1/chats/{chat_id}/sends:
    get:
      operationId: listSends
      summary: Up to 100 of the last 7 days' sends to a chat on the platform `http`, oldest first.
      parameters:
        - { name: chat_id, in: path, required: true, schema: { type: string } }
        - name: after
          in: query
          description: The `id` of the last send that you have.
          schema: { type: integer, format: int64 }
      responses:
        "200":
          description: The sends.
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [id, kind, text]
                  properties:
                    id: { type: integer }
                    kind: { type: string, example: reply }
                    text: { type: string, nullable: true }
                    inbox_id: { type: integer, nullable: true }
                    queued_at: { type: string, format: date-time }
        default: { $ref: "#/components/responses/Problem" }
  /v1/send:
    post:
      operationId: send
      summary: Puts a reply into the outbox, through the send hooks, for either a `route` or a `session`.
      parameters: [{ $ref: "#/components/parameters/IdempotencyKey" }]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [text]
              additionalProperties: false
              properties:
                route: { $ref: "#/components/schemas/Route" }
                session: { type: string, nullable: true, description: "A session's id, or the key of an open one." }
                text: { $ref: "#/components/schemas/Text" }
                plain: { type: boolean, default: false, description: Whether the text is not Markdown. }
                idempotency_key: { $ref: "#/components/schemas/OptionalId" }
      responses:
        "200": { $ref: "#/components/responses/Posted" }
        "202": { $ref: "#/components/responses/Posted" }
        default: { $ref: "#/components/responses/Problem" }
  /alerts/{name}:
    post:
      operationId: postAlert
      summary: Takes an alert for `[alerts.NAME]`, with the proof and the body of its `kind`.
      security: [{ alertSecret: [] }, { alertSignature: [] }]
      parameters:
        - { name: name, in: path, required: true, schema: { type: string } }
      requestBody: { $ref: "#/components/requestBodies/Foreign" }
      responses:
        "200":
          description: It is no alert, or `events` leaves it out. Slack's test gets its `challenge` back.
          content: { application/json: { schema: { type: object } } }
        "202":
          description: It is on disk.
          content:
            application/json:
              schema:
                type: object
                required: [status, message_id]
                properties:
                  status: { type: string, enum: [accepted, duplicate] }
                  message_id: { type: string, description: For `lanegate why --message`. }
        default: { $ref: "#/components/responses/Problem" }
  /platforms/{platform}:
    get:
      operationId: getPlatformWebhook
      summary: Answers a platform's check of its webhook. The connector verifies the request.
      security: []
      parameters:
        - { name: platform, in: path, required: true, schema: { type: string } }
      responses:
        "200": { description: "It is on disk, or the connector has answered it." }
        default: { $ref: "#/components/responses/Problem" }
    post:
      operationId: postPlatformWebhook
      summary: Takes a platform's event for its first account. The connector verifies the request.
      security: []
      parameters:
        - { name: platform, in: path, required: true, schema: { type: string } }
      requestBody: { $ref: "#/components/requestBodies/Foreign" }
      responses:
        "200": { description: "It is on disk, or the connector has answered it." }
        default: { $ref: "#/components/responses/Problem" }
  /platforms/{platform}/{account}:
    get:
      operationId: getPlatformAccountWebhook
      summary: The same check for a further account.
      security: []
      parameters:
        - { name: platform, in: path, required: true, schema: { type: string } }
        - { name: account, in: path, required: true, schema: { type: string } }
      responses:
        "200": { description: "It is on disk, or the connector has answered it." }
        default: { $ref: "#/components/responses/Problem" }
    post:
      operationId: postPlatformAccountWebhook
      summary: Takes an event for a further account.
      security: []
      parameters:
        - { name: platform, in: path, required: true, schema: { type: string } }
        - { name: account, in: path, required: true, schema: { type: string } }
      requestBody: { $ref: "#/components/requestBodies/Foreign" }
      responses:
        "200": { description: "It is on disk, or the connector has answered it." }
        default: { $ref: "#/components/responses/Problem" }
  /telegram:
    post:
      operationId: postTelegramUpdate
      summary: Takes an update for the first Telegram bot, in webhook mode.
      security: [{ telegramSecret: [] }]
      requestBody: { $ref: "#/components/requestBodies/Foreign" }
      responses:
        "200": { description: It is on disk. }
        default: { $ref: "#/components/responses/Problem" }
  /telegram/{account}:
    post:
      operationId: postTelegramAccountUpdate
      summary: The same for a further bot.
      security: [{ telegramSecret: [] }]
      parameters:
        - { name: account, in: path, required: true, schema: { type: string } }
      requestBody: { $ref: "#/components/requestBodies/Foreign" }
      responses:
        "200": { description: It is on disk. }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/status:
    get:
      operationId: dashboardStatus
      summary: What is failing right now, in `troubles`, and how many things wait for the operator, in `waiting`.
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/state:
    get:
      operationId: dashboardState
      summary: The overview's accounts, figures, lanes and hooks.
      parameters:
        - $ref: "#/components/parameters/Profile"
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/messages:
    get:
      operationId: dashboardSearch
      summary: Up to 50 messages that match, newest first, in `hits`. There may be more until `next` is null, even after an empty page.
      parameters:
        - { name: words, in: query, description: "Up to 32 words, which must all be in a message or in an answer.", schema: { type: string } }
        - $ref: "#/components/parameters/Who"
        - { name: chat, in: query, description: "A chat's id.", schema: { type: string } }
        - { name: outcome, in: query, description: "As in `lanegate why`.", schema: { type: string } }
        - $ref: "#/components/parameters/Since"
        - $ref: "#/components/parameters/Until"
        - { name: from, in: query, description: "The `next` of the page before.", schema: { type: string } }
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/messages/{inbox_id}:
    get:
      operationId: dashboardMessage
      summary: One message, as `lanegate why --json` gives it.
      parameters:
        - { name: inbox_id, in: path, required: true, schema: { type: integer, format: int64 } }
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/transcript:
    get:
      operationId: dashboardTranscript
      summary: Up to 100 entries of a session or a hand-off, oldest first, in `lines`. By default they are the latest.
      parameters:
        - { name: session, in: query, description: "A session's id. Give this or `handoff`.", schema: { type: string } }
        - { name: handoff, in: query, description: "A hand-off's id.", schema: { type: string } }
        - { name: before, in: query, description: "Only the entries before the one with this id.", schema: { type: integer, format: int64 } }
        - { name: from, in: query, description: "The entries from this id on.", schema: { type: integer, format: int64 } }
        - { name: around, in: query, description: "The entries around this one.", schema: { type: integer, format: int64 } }
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/people:
    get:
      operationId: dashboardPeople
      summary: The oldest 50 pairing requests, and 50 people with their access, bans and budgets.
      parameters:
        - $ref: "#/components/parameters/Who"
        - { name: group, in: query, description: "`listed` means named in the config.", schema: { type: string, enum: [everyone, listed, paired, banned] } }
        - { name: after, in: query, description: "The `next` of the page before.", schema: { type: string } }
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/people/revoke:
    post:
      operationId: dashboardRevoke
      summary: Ends a person's pairing on one account, or on all of the platform's.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [platform, user_id]
              additionalProperties: false
              properties:
                platform: { $ref: "#/components/schemas/Id" }
                user_id: { $ref: "#/components/schemas/Id" }
                account: { $ref: "#/components/schemas/OptionalId" }
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/people/ban:
    post:
      operationId: dashboardBan
      summary: Bans a person whom the gateway knows. Without `seconds`, it is for good.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [platform, user_id]
              additionalProperties: false
              properties:
                platform: { $ref: "#/components/schemas/Id" }
                user_id: { $ref: "#/components/schemas/Id" }
                seconds: { type: integer, minimum: 1, maximum: 4294967295, nullable: true }
                reason: { type: string, description: The first 500 characters are kept. }
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/people/unban:
    post:
      operationId: dashboardUnban
      summary: Lifts a ban.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [platform, user_id]
              additionalProperties: false
              properties:
                platform: { $ref: "#/components/schemas/Id" }
                user_id: { $ref: "#/components/schemas/Id" }
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/pairing/{platform}/{request_id}/approve:
    post:
      operationId: dashboardApprove
      summary: Approves a pairing request.
      parameters:
        - { name: platform, in: path, required: true, schema: { type: string } }
        - { name: request_id, in: path, required: true, schema: { type: string } }
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/pairing/{platform}/{request_id}/deny:
    post:
      operationId: dashboardDeny
      summary: Denies a pairing request.
      parameters:
        - { name: platform, in: path, required: true, schema: { type: string } }
        - { name: request_id, in: path, required: true, schema: { type: string } }
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/desk:
    get:
      operationId: dashboardDesk
      summary: Up to 200 open hand-offs and 200 waiting approvals, beginning with those that have waited the longest.
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/handoffs/{id}/answer:
    post:
      operationId: dashboardAnswerHandoff
      summary: Sends an answer from staff to a hand-off's person.
      parameters:
        - { name: id, in: path, required: true, schema: { type: string } }
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [text]
              additionalProperties: false
              properties:
                text: { $ref: "#/components/schemas/Text" }
                idempotency_key: { $ref: "#/components/schemas/OptionalId" }
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/handoffs/{id}/close:
    post:
      operationId: dashboardCloseHandoff
      summary: Returns a conversation to the agent, and tells both sides.
      parameters:
        - { name: id, in: path, required: true, schema: { type: string } }
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/approvals/{request_id}/approve:
    post:
      operationId: dashboardApproveCall
      summary: Approves a tool call for this one time.
      parameters:
        - { name: request_id, in: path, required: true, schema: { type: string } }
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/approvals/{request_id}/deny:
    post:
      operationId: dashboardDenyCall
      summary: Denies a tool call.
      parameters:
        - { name: request_id, in: path, required: true, schema: { type: string } }
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/outbox:
    get:
      operationId: dashboardOutbox
      summary: Up to 50 sends that are being retried, are held or were given up, latest first.
      parameters:
        - { name: before, in: query, description: "The `next` of the page before.", schema: { type: integer, format: int64 } }
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/outbox/retry:
    post:
      operationId: dashboardRetryAll
      summary: Makes every undelivered send due now.
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/outbox/{id}/retry:
    post:
      operationId: dashboardRetry
      summary: Makes an undelivered send due now.
      parameters:
        - $ref: "#/components/parameters/SendId"
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/outbox/{id}/drop:
    post:
      operationId: dashboardDrop
      summary: Gives an undelivered send up.
      parameters:
        - $ref: "#/components/parameters/SendId"
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/schedules:
    get:
      operationId: dashboardSchedules
      summary: The schedules and the oldest reminders, up to 500 in all, as `lanegate schedules --json` gives them.
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/schedules/{name}/run:
    post:
      operationId: dashboardRunSchedule
      summary: Runs a schedule or a reminder now.
      parameters:
        - { name: name, in: path, required: true, schema: { type: string } }
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/schedules/{name}/pause:
    post:
      operationId: dashboardPauseSchedule
      summary: Stops its runs.
      parameters:
        - { name: name, in: path, required: true, schema: { type: string } }
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/schedules/{name}/resume:
    post:
      operationId: dashboardResumeSchedule
      summary: Ends a pause.
      parameters:
        - { name: name, in: path, required: true, schema: { type: string } }
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/schedules/{name}/remove:
    post:
      operationId: dashboardRemoveSchedule
      summary: Deletes a reminder.
      parameters:
        - { name: name, in: path, required: true, schema: { type: string } }
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/spending:
    get:
      operationId: dashboardSpending
      summary: Calls, tokens and cost by day and by model, and the 50 fullest budgets.
      parameters:
        - { name: days, in: query, description: "How many days, up to and including today.", schema: { type: integer, minimum: 1, maximum: 90, default: 30 } }
        - $ref: "#/components/parameters/Profile"
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
  /dashboard/audit:
    get:
      operationId: dashboardAudit
      summary: Up to 50 entries of the audit log, latest first.
      parameters:
        - { name: user, in: query, description: "The id of the person who has decided, or whom it concerns.", schema: { type: string } }
        - { name: action, in: query, description: "The start of the action's name.", schema: { type: string } }
        - $ref: "#/components/parameters/Since"
        - $ref: "#/components/parameters/Until"
        - { name: before, in: query, description: "The `next` of the page before.", schema: { type: integer, format: int64 } }
      responses:
        "200": { $ref: "#/components/responses/Object" }
        default: { $ref: "#/components/responses/Problem" }
components:
  securitySchemes:
    token: { type: http, scheme: bearer, description: The config's `http.token`. }
    alertSecret: { type: http, scheme: bearer, description: "The source's `secret`, for `alertmanager` and `generic`." }
    alertSignature:
      type: apiKey
      in: header
      name: X-Signature-256
      description: >-
        For `generic`: `sha256=` and the body's HMAC in hex. GitHub, PagerDuty and Slack sign in their own headers.
    telegramSecret: { type: apiKey, in: header, name: X-Telegram-Bot-Api-Secret-Token }
  parameters:
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: >-
        For 7 days, a request to the same chat with the same key does nothing again, whatever its text. The body's
        `idempotency_key` comes before this.
      schema: { type: string, minLength: 1, maxLength: 256 }
    Profile: { name: profile, in: query, description: Only this profile's figures., schema: { type: string } }
    Who: { name: who, in: query, description: "A person's id, or a part of their name or @handle.", schema: { type: string } }
    Since: { name: since, in: query, description: From this time on., schema: { type: string, format: date-time } }
    Until: { name: until, in: query, description: Before this time., schema: { type: string, format: date-time } }
    SendId: { name: id, in: path, required: true, schema: { type: integer, format: int64 } }
  requestBodies:
    Foreign:
      description: In its sender's own form.
      required: true
      content: { application/json: { schema: { type: object } } }
  schemas:
    Id:
      description: One line of up to 256 bytes, or a whole number.
      anyOf: [{ type: string, minLength: 1, maxLength: 256 }, { type: integer, format: int64 }]
    OptionalId:
      anyOf: [{ type: string, minLength: 1, maxLength: 256, nullable: true }, { type: integer, format: int64 }]
    Text: { type: string, pattern: '\S' }
    Route:
      type: object
      nullable: true
      required: [platform, chat_id]
      additionalProperties: false
      properties:
        platform: { $ref: "#/components/schemas/Id" }
        account: { $ref: "#/components/schemas/OptionalId" }
        chat_id: { $ref: "#/components/schemas/Id" }
        thread_id: { $ref: "#/components/schemas/OptionalId" }
    Answer:
      type: object
      required: [outcome, replies, inbox_id, idempotency_key, duplicate]
      properties:
        outcome: { type: string, example: replied, description: As in `lanegate why`. More may be added. }
        replies: { type: array, items: { type: string }, description: "All that its chat was sent for it, notices too." }
        inbox_id: { type: integer }
        idempotency_key: { type: string, description: "Yours, or one that was made for it." }
        duplicate: { type: boolean, description: Whether this is the answer to an earlier request with that key. }
  responses:
    Object:
      description: An object.
      content: { application/json: { schema: { type: object } } }
    Health:
      description: 200 if `status` is `ok`, and 503 if not.
      content:
        application/json:
          schema:
            type: object
            required: [status]
            properties:
              status: { type: string, enum: [ok, platform_deaf, store_down, stopping] }
              store_fault: { type: string, nullable: true }
              parked_turns: { type: integer, nullable: true }
              problems:
                description: What keeps failing. It does not change `status`.
                type: array
                items:
                  type: object
                  properties:
                    kind:
                      type: string
                      enum: [bad_key, no_credit, model_gone, model_down, turns_failing, sends_failing, plugin_failing]
                    subject: { type: string, description: "A model, profile, account or plugin." }
                    part: { type: string, description: "A model's profile, a plugin's hook or a webhook's name. It may be empty." }
                    reason: { type: string }
                    since: { type: string, format: date-time }
                    last_failed_at: { type: string, format: date-time }
              accounts:
                type: array
                items:
                  type: object
                  properties:
                    platform: { type: string }
                    account: { type: string }
                    state: { type: string, enum: [connecting, connected, deaf] }
                    reason: { type: string, nullable: true }
    Posted:
      description: 202 if it is `queued`, a `duplicate`, or `held` while a send hook fails, and 200 if a send hook has `dropped` it.
      content:
        application/json:
          schema:
            type: object
            required: [status, route]
            properties:
              status: { type: string, enum: [queued, duplicate, held, dropped] }
              route: { $ref: "#/components/schemas/Route" }
    Problem:
      description: A refusal. After a 429 or a 503, try again with the same idempotency key.
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error: { type: string, description: "The cause, and how to fix it." }
        text/plain:
          schema: { type: string, description: For a path or a query that cannot be read. }
