-- Times are milliseconds since 1970. A scope names the process that serves a row: the gateway, or one console.

CREATE TABLE inbox (
    id           INTEGER PRIMARY KEY AUTOINCREMENT, -- never reused: plugins deduplicate by it
    scope        TEXT NOT NULL,
    platform     TEXT NOT NULL,
    account      TEXT NOT NULL,
    chat_id      TEXT NOT NULL,
    dedupe_key   TEXT NOT NULL,
    message_id   TEXT NOT NULL,
    thread_id    TEXT,
    user_id      TEXT,
    lane         TEXT,
    is_command   INTEGER NOT NULL DEFAULT 0,
    addressed    INTEGER NOT NULL DEFAULT 0,
    internal     INTEGER NOT NULL DEFAULT 0,
    accepted_at  INTEGER NOT NULL,
    crashes      INTEGER NOT NULL DEFAULT 0,
    solo_runs    INTEGER NOT NULL DEFAULT 0,
    side_effects INTEGER NOT NULL DEFAULT 0,
    is_asking    INTEGER NOT NULL DEFAULT 0, -- in a cluster: its turn waits for a person who has been asked
    node         INTEGER, -- in a cluster: the node that is to run it
    outcome      TEXT,    -- NULL while pending
    ended_by     INTEGER, -- the /stop that cancelled it, or the message that it was merged into
    finished_at  INTEGER,
    body         TEXT,    -- JSON, until it is finished
    verdicts     TEXT,    -- JSON, until it is finished
    excerpt      TEXT,    -- only if it passed Auth
    steps        TEXT     -- JSON
) STRICT;
CREATE UNIQUE INDEX inbox_copies ON inbox (chat_id, platform, account, dedupe_key);
CREATE INDEX inbox_pending ON inbox (scope, id) WHERE outcome IS NULL;
CREATE INDEX inbox_pending_by_lane ON inbox (lane, id) WHERE outcome IS NULL;
CREATE INDEX inbox_by_message ON inbox (message_id);
CREATE INDEX inbox_by_user ON inbox (user_id);
CREATE INDEX inbox_by_chat ON inbox (chat_id);
CREATE INDEX inbox_by_platform ON inbox (platform);
CREATE INDEX inbox_ended_by ON inbox (ended_by) WHERE ended_by IS NOT NULL;

CREATE TABLE cursors (
    platform TEXT NOT NULL,
    account  TEXT NOT NULL,
    name     TEXT NOT NULL,
    value    TEXT NOT NULL,
    moved_at INTEGER NOT NULL,
    PRIMARY KEY (platform, account, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE chat_moves (
    platform TEXT NOT NULL,
    account  TEXT NOT NULL,
    old_id   TEXT NOT NULL,
    new_id   TEXT NOT NULL,
    PRIMARY KEY (platform, account, old_id)
) STRICT, WITHOUT ROWID;

-- A row that is still here when its scope starts again means a crash.
CREATE TABLE running (scope TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

CREATE TABLE sessions (
    id            TEXT PRIMARY KEY,
    key           TEXT NOT NULL,
    scope         TEXT NOT NULL,
    profile       TEXT NOT NULL,
    source        TEXT NOT NULL, -- JSON; it holds the route
    started       INTEGER NOT NULL,
    turns         INTEGER NOT NULL DEFAULT 0,
    input_tokens  INTEGER NOT NULL DEFAULT 0,
    output_tokens INTEGER NOT NULL DEFAULT 0,
    created_at    INTEGER NOT NULL,
    last_active   INTEGER NOT NULL,
    ended_at      INTEGER,
    end_reason    TEXT,
    summary       TEXT,                       -- stands for the transcript up to and including this entry:
    summarized_to INTEGER NOT NULL DEFAULT 0,
    compressions  INTEGER NOT NULL DEFAULT 0,
    briefing      TEXT,                       -- from session-start hooks
    briefed_at    INTEGER,                    -- 0 after a compaction
    note          TEXT,                       -- for the agent's next turn
    agent_state   TEXT                        -- an external agent's own id for it
) STRICT;
CREATE UNIQUE INDEX sessions_open ON sessions (key) WHERE ended_at IS NULL;
CREATE INDEX sessions_idle ON sessions (scope, profile, last_active) WHERE ended_at IS NULL AND started;

CREATE TABLE transcript (
    id         INTEGER PRIMARY KEY,
    session_id TEXT NOT NULL,
    user_id    TEXT, -- whose message it is, or answers: empty for nobody's, and NULL for a plugin's entry
    role       TEXT NOT NULL,
    at         INTEGER NOT NULL,
    content    TEXT NOT NULL
) STRICT;
CREATE INDEX transcript_by_session ON transcript (session_id, id);

CREATE TABLE approvals (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    profile    TEXT NOT NULL,
    session_id TEXT NOT NULL, -- empty for always
    rule_hash  BLOB NOT NULL,
    label      TEXT NOT NULL,
    granted_by TEXT NOT NULL,
    at         INTEGER NOT NULL
) STRICT;
CREATE UNIQUE INDEX approvals_by_rule ON approvals (rule_hash, profile, session_id);

CREATE TABLE usage (
    session_id    TEXT NOT NULL, -- empty for a plugin's own questions
    provider      TEXT NOT NULL,
    model         TEXT NOT NULL,
    calls         INTEGER NOT NULL,
    input_tokens  INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    last_at       INTEGER NOT NULL,
    PRIMARY KEY (session_id, provider, model)
) STRICT, WITHOUT ROWID;

CREATE TABLE model_failures (
    id         INTEGER PRIMARY KEY,
    at         INTEGER NOT NULL,
    session_id TEXT NOT NULL,
    inbox_id   INTEGER,
    provider   TEXT NOT NULL,
    model      TEXT NOT NULL,
    status     INTEGER,
    reason     TEXT NOT NULL,
    retryable  INTEGER NOT NULL,
    attempt    INTEGER NOT NULL,
    message    TEXT NOT NULL
) STRICT;

CREATE TABLE gone_models (
    provider   TEXT NOT NULL,
    model      TEXT NOT NULL,
    count      INTEGER NOT NULL,
    first_seen INTEGER NOT NULL,
    last_seen  INTEGER NOT NULL,
    gone_since INTEGER, -- NULL once it has answered again
    PRIMARY KEY (provider, model)
) STRICT, WITHOUT ROWID;

CREATE TABLE pauses (
    target TEXT PRIMARY KEY, -- a session key, or a scope
    until  INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE outbox (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    scope       TEXT NOT NULL,
    platform    TEXT NOT NULL,
    account     TEXT NOT NULL,
    chat_id     TEXT NOT NULL,
    thread_id   TEXT,
    kind        TEXT NOT NULL,
    inbox_id    INTEGER,
    state       TEXT NOT NULL DEFAULT 'pending',
    attempts    INTEGER NOT NULL DEFAULT 0,
    unconfirmed INTEGER NOT NULL DEFAULT 0, -- attempts that may have arrived
    queued_at   INTEGER NOT NULL,
    not_before  INTEGER NOT NULL DEFAULT 0,
    settled_at  INTEGER,
    receipt     TEXT,                       -- a pending row that has one is an edit
    error       TEXT,
    draft       INTEGER NOT NULL DEFAULT 0, -- part of an answer that is still streaming
    revision    INTEGER NOT NULL DEFAULT 0, -- counts the changes to a draft
    prompt      TEXT,                       -- the approval or question that it asks
    extras      TEXT,                       -- JSON; this and the next two are emptied once it is sent or dropped
    text        TEXT NOT NULL,              -- kept for an HTTP chat, whose client fetches it
    content     BLOB                        -- a file's
) STRICT;
CREATE INDEX outbox_pending ON outbox (scope, platform, account, chat_id, id) WHERE state = 'pending';
CREATE INDEX outbox_failed ON outbox (id) WHERE state = 'failed';
CREATE INDEX outbox_for_http ON outbox (chat_id) WHERE platform = 'http';
CREATE INDEX outbox_by_message ON outbox (inbox_id) WHERE inbox_id IS NOT NULL;

CREATE TABLE buttons (
    token      TEXT PRIMARY KEY,
    reply      TEXT NOT NULL, -- the token of the reply's first button
    platform   TEXT NOT NULL,
    account    TEXT NOT NULL,
    chat_id    TEXT NOT NULL,
    profile    TEXT NOT NULL,
    plugin     TEXT,
    session_id TEXT,
    used_by    INTEGER,       -- the press that used up the reply's buttons
    created_at INTEGER NOT NULL,
    button     TEXT NOT NULL  -- JSON
) STRICT;
CREATE INDEX buttons_by_reply ON buttons (reply);

CREATE TABLE send_keys (key TEXT PRIMARY KEY, expires_at INTEGER NOT NULL) STRICT, WITHOUT ROWID;

CREATE TABLE pairing_requests (
    platform   TEXT NOT NULL,
    account    TEXT NOT NULL,
    user_id    TEXT NOT NULL,
    user_name  TEXT,
    request_id TEXT NOT NULL,
    inbox_id   INTEGER NOT NULL,
    salt       BLOB NOT NULL,
    hash       BLOB NOT NULL,
    approved   INTEGER NOT NULL DEFAULT 0, -- the row stays, to keep its sender's rate limit
    created_at INTEGER NOT NULL,
    PRIMARY KEY (platform, account, user_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE paired_users (
    platform    TEXT NOT NULL,
    account     TEXT NOT NULL,
    user_id     TEXT NOT NULL,
    user_name   TEXT,
    approved_at INTEGER NOT NULL,
    PRIMARY KEY (platform, account, user_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE pairing_lockouts (
    platform     TEXT PRIMARY KEY,
    failures     INTEGER NOT NULL,
    locked_until INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE plugin_state (
    plugin     TEXT NOT NULL,
    key        TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    value      TEXT NOT NULL, -- JSON
    PRIMARY KEY (plugin, key)
) STRICT;

CREATE TABLE plugin_increments (
    inbox_id INTEGER NOT NULL,
    plugin   TEXT NOT NULL,
    key      TEXT NOT NULL,
    result   INTEGER NOT NULL,
    at       INTEGER NOT NULL,
    PRIMARY KEY (inbox_id, plugin, key)
) STRICT, WITHOUT ROWID;
