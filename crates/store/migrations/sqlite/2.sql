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
    inbox_id   INTEGER PRIMARY KEY,
    lane       TEXT NOT NULL,
    chat_id    TEXT NOT NULL,
    is_parked  INTEGER NOT NULL DEFAULT 0, -- it need not be loaded until a timer or a message wakes it
    request_id TEXT,                       -- the approval or question that it waits for
    decision   TEXT,                       -- JSON: the answer to that
    state      TEXT NOT NULL               -- JSON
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
    owner    TEXT NOT NULL,            -- the parked turns, the schedules, a scope's reminders, or a plugin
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
    id                 INTEGER PRIMARY KEY,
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
    is_cut             INTEGER NOT NULL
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
