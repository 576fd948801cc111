-- JSON: when, where and by whom a message was written, as the model was told.
ALTER TABLE transcript ADD COLUMN context TEXT;
-- JSON: the pictures and tool calls of the turn that the entry began, until a summary stands for them.
ALTER TABLE transcript ADD COLUMN memory TEXT;

-- After summaries have failed this often in a row, none is tried until the session has had this many turns.
ALTER TABLE sessions ADD COLUMN summary_failures INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN summary_retry_turn INTEGER NOT NULL DEFAULT 0;

-- Both are part of input_tokens.
ALTER TABLE usage ADD COLUMN cache_read_tokens INTEGER NOT NULL DEFAULT 0;
ALTER TABLE usage ADD COLUMN cache_write_tokens INTEGER NOT NULL DEFAULT 0;

-- A row in the state 'held' waits for a send hook. Its reply is in extras, and it is never sent as it is.
CREATE INDEX outbox_held ON outbox (not_before) WHERE state = 'held';

-- It was unfinished in a backup that has been restored, so its tools may have run since.
ALTER TABLE inbox ADD COLUMN is_restored INTEGER NOT NULL DEFAULT 0;

-- Webhook requests that have been verified and answered, until their adapter has ingested them.
CREATE TABLE relayed (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    platform    TEXT NOT NULL,
    account     TEXT NOT NULL,
    body        TEXT NOT NULL,
    binary_body BLOB,                       -- instead of body, if that is not UTF-8
    head        TEXT NOT NULL DEFAULT '{}', -- JSON: the method, the query and some headers
    received_at INTEGER NOT NULL,
    postponed   INTEGER NOT NULL DEFAULT 0, -- how often it has failed and been set aside
    not_before  INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX relayed_by_account ON relayed (platform, account, id);

CREATE TABLE adapter_data (
    platform TEXT NOT NULL,
    account  TEXT NOT NULL,
    chat_id  TEXT NOT NULL, -- empty for a value of the account itself
    key      TEXT NOT NULL,
    set_at   INTEGER NOT NULL,
    value    TEXT NOT NULL, -- JSON
    PRIMARY KEY (platform, account, chat_id, key)
) STRICT;

CREATE TABLE adapter_records (
    platform   TEXT NOT NULL,
    account    TEXT NOT NULL,
    collection TEXT NOT NULL,
    key        TEXT NOT NULL,
    expires_at INTEGER,
    value      TEXT NOT NULL,
    PRIMARY KEY (platform, account, collection, key)
) STRICT;
CREATE INDEX adapter_records_by_expiry ON adapter_records (expires_at) WHERE expires_at IS NOT NULL;

-- What was sent to a chat in the agent's name from outside, such as by `lanegate send`.
CREATE TABLE announcements (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    platform  TEXT NOT NULL,
    account   TEXT NOT NULL,
    chat_id   TEXT NOT NULL,
    thread_id TEXT,
    first_row INTEGER NOT NULL, -- the range of its rows in the outbox
    last_row  INTEGER NOT NULL,
    at        INTEGER NOT NULL,
    text      TEXT NOT NULL
) STRICT;
CREATE INDEX announcements_by_chat ON announcements (chat_id, id);

-- The last announcement that the session's agent has been told of.
ALTER TABLE sessions ADD COLUMN heard_to INTEGER NOT NULL DEFAULT 0;
CREATE INDEX sessions_ended ON sessions (key, ended_at) WHERE ended_at IS NOT NULL;

-- Its turn only waits for the model, so a crash does not count against it.
ALTER TABLE inbox ADD COLUMN is_idle INTEGER NOT NULL DEFAULT 0;

-- An unfinished turn that has called a tool or had to wait. A pending message whose ended_by is set
-- has been merged into such a turn.
CREATE TABLE turns (
    inbox_id    INTEGER PRIMARY KEY,
    lane        TEXT NOT NULL,
    chat_id     TEXT NOT NULL,
    is_parked   INTEGER NOT NULL DEFAULT 0, -- it need not be loaded until a timer or a message wakes it
    must_wake   INTEGER NOT NULL DEFAULT 0, -- its sender has been banned or handed off meanwhile
    request_id  TEXT,                       -- the approval or question that it waits for
    is_approval INTEGER NOT NULL DEFAULT 0,
    decision    TEXT,                       -- JSON: the answer to that
    state       TEXT NOT NULL               -- JSON
) STRICT;
CREATE INDEX turns_by_lane ON turns (lane);
CREATE INDEX turns_by_chat ON turns (chat_id);

ALTER TABLE sessions ADD COLUMN is_parked INTEGER NOT NULL DEFAULT 0;
DROP INDEX sessions_idle;
CREATE INDEX sessions_idle ON sessions (scope, profile, last_active)
    WHERE ended_at IS NULL AND started AND NOT is_parked;
CREATE INDEX sessions_by_start ON sessions (scope, profile, created_at)
    WHERE ended_at IS NULL AND started AND NOT is_parked;

CREATE TABLE journal (
    inbox_id INTEGER NOT NULL,
    number   INTEGER NOT NULL,
    step     TEXT NOT NULL, -- JSON: a message of the model, or a tool's result
    PRIMARY KEY (inbox_id, number)
) STRICT;

CREATE TABLE timers (
    owner    TEXT NOT NULL,            -- the parked turns, the schedules, the hand-offs, a scope's reminders, or a plugin
    key      TEXT NOT NULL,
    firing   TEXT NOT NULL DEFAULT '', -- sets a firing that is under way or asked for apart from the key's next one
    due_at   INTEGER NOT NULL,
    inbox_id INTEGER,                  -- the parked turn that it wakes
    id       TEXT,                     -- this and the rest are a plugin's
    set_for  INTEGER,                  -- due_at, before any failure moved that
    attempts INTEGER NOT NULL DEFAULT 0,
    value    TEXT,                     -- JSON
    PRIMARY KEY (owner, key, firing)
) STRICT;
CREATE INDEX timers_due ON timers (owner, due_at);
CREATE INDEX plugin_increments_by_age ON plugin_increments (at);

-- The config's schedules and people's reminders. The next run of each is a timer, whose key is its id.
CREATE TABLE schedules (
    id           TEXT PRIMARY KEY,
    owner        TEXT NOT NULL,              -- of its timer
    platform     TEXT NOT NULL,
    account      TEXT NOT NULL,
    user_id      TEXT,                       -- whose reminder it is
    created_at   INTEGER NOT NULL,
    paused_by    TEXT,                       -- 'operator' or 'failures'
    runs         INTEGER NOT NULL DEFAULT 0,
    missed       INTEGER NOT NULL DEFAULT 0,
    failures     INTEGER NOT NULL DEFAULT 0, -- in a row
    is_running   INTEGER NOT NULL DEFAULT 0, -- until its last run has an outcome, and its sends have ended
    last_run     INTEGER,                    -- that run's message
    last_run_at  INTEGER,
    last_outcome TEXT,
    definition   TEXT NOT NULL               -- JSON
) STRICT;
CREATE INDEX schedules_by_user ON schedules (user_id);
CREATE INDEX schedules_running ON schedules (owner, last_run) WHERE is_running;

-- The body of a message that has been set aside, until `lanegate retry` runs it again.
ALTER TABLE inbox ADD COLUMN kept_body TEXT;

-- Calls that were stopped before the provider reported their tokens. They are part of calls.
ALTER TABLE usage ADD COLUMN cut_calls INTEGER NOT NULL DEFAULT 0;

-- Each call that usage sums up. The place and the person are those of the message that led to it.
CREATE TABLE model_calls (
    id                 INTEGER PRIMARY KEY AUTOINCREMENT, -- never reused: spending_sums goes by it
    at                 INTEGER NOT NULL,
    profile            TEXT NOT NULL,
    session_id         TEXT NOT NULL,
    inbox_id           INTEGER,
    platform           TEXT,
    account            TEXT,
    chat_id            TEXT,
    user_id            TEXT,
    provider           TEXT NOT NULL,
    model              TEXT NOT NULL,
    input_tokens       INTEGER NOT NULL,
    output_tokens      INTEGER NOT NULL,
    cache_read_tokens  INTEGER NOT NULL,
    cache_write_tokens INTEGER NOT NULL,
    is_cut             INTEGER NOT NULL,
    cost               INTEGER           -- in billionths; NULL if the model has no price
) STRICT;

-- What the owner has been notified of. It holds nothing about people.
CREATE TABLE problems (
    kind           TEXT NOT NULL,
    subject        TEXT NOT NULL,
    part           TEXT NOT NULL,
    reason         TEXT NOT NULL,
    began_at       INTEGER NOT NULL,
    last_failed_at INTEGER NOT NULL,
    ended_at       INTEGER,
    relapses       INTEGER NOT NULL, -- how often in a row it has come back soon after its end
    PRIMARY KEY (kind, subject, part)
) STRICT, WITHOUT ROWID;
CREATE INDEX outbox_given_up ON outbox (settled_at) WHERE state = 'failed';

CREATE TABLE bans (
    platform TEXT NOT NULL,
    user_id  TEXT NOT NULL,
    until    INTEGER NOT NULL,
    at       INTEGER NOT NULL,
    reason   TEXT NOT NULL,
    PRIMARY KEY (platform, user_id)
) STRICT, WITHOUT ROWID;

-- Who has decided what about whom. No row is ever deleted.
CREATE TABLE audit (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    at       INTEGER NOT NULL,
    action   TEXT NOT NULL,
    actor    TEXT NOT NULL, -- 'PLATFORM USER' for a person
    platform TEXT,          -- with the next, the person whom it concerns
    user_id  TEXT,
    detail   TEXT NOT NULL
) STRICT;

-- What each person, chat or the gateway has used of each budget, in the period that ends at ends_at.
CREATE TABLE budget_counters (
    subject    TEXT NOT NULL,
    budget     TEXT NOT NULL,
    ends_at    INTEGER NOT NULL,
    used       INTEGER NOT NULL,
    most       INTEGER NOT NULL,           -- the budget's limit when it was last used
    level      INTEGER NOT NULL,           -- 80 or 100 once that percentage is reached
    told_level INTEGER NOT NULL DEFAULT 0, -- the level that the owner knows of
    PRIMARY KEY (subject, budget, ends_at)
) STRICT, WITHOUT ROWID;
CREATE INDEX budget_counters_untold ON budget_counters (ends_at) WHERE level > told_level;

-- What the model calls that are under way may yet add to those counters.
CREATE TABLE budget_holds (
    id         TEXT NOT NULL,
    subject    TEXT NOT NULL,
    budget     TEXT NOT NULL,
    amount     INTEGER NOT NULL,
    scope      TEXT NOT NULL,
    node       INTEGER,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (id, subject, budget)
) STRICT, WITHOUT ROWID;

-- 'counted' once it has been counted toward budgets, and 'refused' if one has refused it.
ALTER TABLE inbox ADD COLUMN budget_state TEXT;

-- A conversation that has been given to staff. Its next reminder is a timer, whose key is its id.
CREATE TABLE handoffs (
    id         TEXT PRIMARY KEY,
    platform   TEXT NOT NULL,
    account    TEXT NOT NULL,
    user_id    TEXT NOT NULL,
    chat_id    TEXT NOT NULL,              -- for a thread that is a chat of its own, its parent
    thread_id  TEXT NOT NULL,              -- empty outside threads, and for a DM
    lane       TEXT NOT NULL,              -- the key of the session that records it
    source     TEXT NOT NULL,              -- JSON: where the person has last written
    reason     TEXT NOT NULL,
    opened_at  INTEGER NOT NULL,
    opened_in  INTEGER,                    -- the message that led to it
    waits_from INTEGER,                    -- NULL while the last word is the staff's
    last_reply INTEGER,                    -- the staff's last message that went back
    closed_at  INTEGER,
    is_heard   INTEGER NOT NULL DEFAULT 0  -- the agent has been told since it was closed
) STRICT;
CREATE INDEX handoffs_by_user ON handoffs (user_id, opened_at);
CREATE INDEX handoffs_by_end ON handoffs (closed_at);

-- The bot's messages and threads in the staff's chat that belong to a hand-off.
CREATE TABLE handoff_posts (
    platform   TEXT NOT NULL,
    account    TEXT NOT NULL,
    chat_id    TEXT NOT NULL,
    message_id TEXT NOT NULL,
    handoff    TEXT NOT NULL,
    kind       TEXT NOT NULL,
    PRIMARY KEY (message_id, chat_id, platform, account)
) STRICT, WITHOUT ROWID;
CREATE INDEX handoff_posts_by_handoff ON handoff_posts (handoff, kind);

-- The hand-off in which it was relayed, in either direction.
ALTER TABLE inbox ADD COLUMN handoff TEXT;
ALTER TABLE transcript ADD COLUMN handoff TEXT;
CREATE INDEX transcript_by_handoff ON transcript (handoff, id) WHERE handoff IS NOT NULL;

-- created_at is the time of its latest code.
ALTER TABLE pairing_requests ADD COLUMN first_asked_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE pairing_requests ADD COLUMN is_denied INTEGER NOT NULL DEFAULT 0;
ALTER TABLE pairing_requests ADD COLUMN is_untold INTEGER NOT NULL DEFAULT 0; -- its sender has yet to hear the decision
CREATE INDEX pairing_requests_untold ON pairing_requests (created_at) WHERE is_untold;

-- The time of the oldest entry that the summary draws on. If NULL, that is created_at.
ALTER TABLE sessions ADD COLUMN summary_from INTEGER;

-- The index of the transcript's words, which is filled in the background in the order of ids.
CREATE VIRTUAL TABLE transcript_words USING fts5 (
    content, content = '', tokenize = 'unicode61 remove_diacritics 2'
);
-- Without this, the words of a deleted entry would stay in the index until some later merge.
INSERT INTO transcript_words (transcript_words, rank) VALUES ('secure-delete', 1);
CREATE TRIGGER transcript_deleted AFTER DELETE ON transcript
WHEN EXISTS (SELECT 1 FROM transcript_words_docsize WHERE id = old.id)
BEGIN
    INSERT INTO transcript_words (transcript_words, rowid, content) VALUES ('delete', old.id, old.content);
END;

-- The names under which people appear in transcripts. It is filled together with that index.
CREATE TABLE names (
    user_id  TEXT NOT NULL,
    platform TEXT NOT NULL,
    name     TEXT NOT NULL,
    folded   TEXT NOT NULL, -- the name and the @handle, in lower case
    seen_at  INTEGER NOT NULL,
    handle   TEXT,
    PRIMARY KEY (user_id, platform, name)
) STRICT, WITHOUT ROWID;

-- How far a send has got on a platform that reports that, or 'waiting' while it is held until
-- someone in its chat acts. A row that was sent with this set keeps its text.
ALTER TABLE outbox ADD COLUMN progress TEXT;
CREATE INDEX outbox_tracked ON outbox (receipt) WHERE progress IS NOT NULL;
CREATE INDEX outbox_waiting ON outbox (chat_id) WHERE progress = 'waiting';

-- The key under which a plugin has sent the row's text, and can ask about it or edit it.
ALTER TABLE outbox ADD COLUMN plugin_key TEXT;
CREATE INDEX outbox_by_plugin_key ON outbox (plugin_key) WHERE plugin_key IS NOT NULL;

-- The message whose turn has added the entry.
ALTER TABLE transcript ADD COLUMN inbox_id INTEGER;
-- JSON: that turn's tool calls, shortened for people to read. Unlike memory, it stays.
ALTER TABLE transcript ADD COLUMN calls TEXT;
-- It has the role 'user', but is what the gateway has told the agent.
ALTER TABLE transcript ADD COLUMN is_note INTEGER NOT NULL DEFAULT 0;
CREATE INDEX paired_users_by_user ON paired_users (user_id, platform, account, user_name);
CREATE INDEX pairing_requests_by_user ON pairing_requests (user_id, platform, user_name);
CREATE INDEX transcript_by_message ON transcript (inbox_id) WHERE inbox_id IS NOT NULL;
CREATE INDEX transcript_by_user ON transcript (user_id);
CREATE INDEX inbox_by_outcome ON inbox (outcome) WHERE outcome != 'replied';

-- What queued_at was before a retry by hand started it again.
ALTER TABLE outbox ADD COLUMN first_queued_at INTEGER;

-- The sums of model_calls for each quarter of an hour, which are filled in the background.
CREATE TABLE spending_sums (
    quarter        INTEGER NOT NULL,
    profile        TEXT NOT NULL,
    model          TEXT NOT NULL,
    calls          INTEGER NOT NULL,
    input_tokens   INTEGER NOT NULL,
    cached_tokens  INTEGER NOT NULL,
    output_tokens  INTEGER NOT NULL,
    cost           INTEGER NOT NULL,
    unpriced_calls INTEGER NOT NULL,
    last_call      INTEGER NOT NULL, -- the highest id among them
    PRIMARY KEY (quarter, profile, model)
) STRICT, WITHOUT ROWID;

CREATE TABLE hook_runs (
    profile      TEXT NOT NULL,
    plugin       TEXT NOT NULL,
    hook         TEXT NOT NULL,
    runs         INTEGER NOT NULL,
    failures     INTEGER NOT NULL,
    total_micros INTEGER NOT NULL,
    worked_at    INTEGER NOT NULL,
    failed_at    INTEGER NOT NULL,
    fault        TEXT,
    failed_in    INTEGER, -- the message of the last failure
    PRIMARY KEY (profile, plugin, hook)
) STRICT, WITHOUT ROWID;

-- Rises when one of the session's entries is changed or deleted, which makes a copy in memory invalid.
ALTER TABLE sessions ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
CREATE TRIGGER revise_on_update AFTER UPDATE ON transcript
BEGIN
    UPDATE sessions SET revision = revision + 1 WHERE id = old.session_id;
END;
CREATE TRIGGER revise_on_delete AFTER DELETE ON transcript
BEGIN
    UPDATE sessions SET revision = revision + 1 WHERE id = old.session_id;
END;
