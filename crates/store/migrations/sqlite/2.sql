-- JSON: when, where and by whom a message was written, as the model was told.
ALTER TABLE transcript ADD COLUMN context TEXT;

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
