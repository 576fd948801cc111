-- JSON: when, where and by whom a message was written, as the model was told.
ALTER TABLE transcript ADD COLUMN context TEXT;

-- After summaries have failed this often in a row, none is tried until the session has had this many turns.
ALTER TABLE sessions ADD COLUMN summary_failures INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN summary_retry_turn INTEGER NOT NULL DEFAULT 0;

-- Both are part of input_tokens.
ALTER TABLE usage ADD COLUMN cache_read_tokens INTEGER NOT NULL DEFAULT 0;
ALTER TABLE usage ADD COLUMN cache_write_tokens INTEGER NOT NULL DEFAULT 0;
