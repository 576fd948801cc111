-- The columns are explained in ../sqlite/2.sql.

ALTER TABLE transcript ADD COLUMN context TEXT;

ALTER TABLE sessions ADD COLUMN summary_failures BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN summary_retry_turn BIGINT NOT NULL DEFAULT 0;

ALTER TABLE usage ADD COLUMN cache_read_tokens BIGINT NOT NULL DEFAULT 0;
ALTER TABLE usage ADD COLUMN cache_write_tokens BIGINT NOT NULL DEFAULT 0;

CREATE INDEX outbox_held ON outbox (not_before) WHERE state = 'held';

ALTER TABLE inbox ADD COLUMN is_restored BOOLEAN NOT NULL DEFAULT FALSE;
