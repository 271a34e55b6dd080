create table outbox (id uuid primary key, body bytea not null)
