create table order_jobs (id bigserial primary key, locked_until timestamptz, payload bytea not null);
create table issued_jobs (id bigserial primary key, locked_until timestamptz, payload bytea not null);
