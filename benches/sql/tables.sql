-- Nothing makes order_id unique, so that a double effect shows.
create table invoices (id bigserial primary key, order_id uuid not null, cents bigint not null);

-- For the peers that have no inbox of their own.
create table inbox (
    message_id uuid not null,
    consumer text not null,
    processed_at timestamptz not null default now(),
    primary key (message_id, consumer)
);
