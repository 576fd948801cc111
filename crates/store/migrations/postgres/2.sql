-- The columns are explained in ../sqlite/2.sql.

ALTER TABLE transcript ADD COLUMN context TEXT;

ALTER TABLE sessions ADD COLUMN summary_failures BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN summary_retry_turn BIGINT NOT NULL DEFAULT 0;

ALTER TABLE usage ADD COLUMN cache_read_tokens BIGINT NOT NULL DEFAULT 0;
ALTER TABLE usage ADD COLUMN cache_write_tokens BIGINT NOT NULL DEFAULT 0;

CREATE INDEX outbox_held ON outbox (not_before) WHERE state = 'held';

ALTER TABLE inbox ADD COLUMN is_restored BOOLEAN NOT NULL DEFAULT FALSE;

ALTER TABLE relayed ADD COLUMN binary_body BYTEA;
ALTER TABLE relayed ADD COLUMN head TEXT NOT NULL DEFAULT '{}';
ALTER TABLE relayed ADD COLUMN received_at BIGINT NOT NULL DEFAULT clock();
ALTER TABLE relayed ADD COLUMN postponed BIGINT NOT NULL DEFAULT 0;
ALTER TABLE relayed ADD COLUMN not_before BIGINT NOT NULL DEFAULT 0;
CREATE INDEX relayed_by_account ON relayed (platform, account, id);

CREATE TABLE adapter_data (
    platform TEXT NOT NULL,
    account  TEXT NOT NULL,
    chat_id  TEXT NOT NULL,
    key      TEXT NOT NULL,
    set_at   BIGINT NOT NULL,
    value    TEXT NOT NULL,
    PRIMARY KEY (platform, account, chat_id, key)
);
