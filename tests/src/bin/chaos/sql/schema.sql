-- No constraint here stands in for Relayer: a double, stray or late effect is written like any other.
create table accounts (
    id integer primary key,
    opening bigint not null default 1000000,
    balance bigint not null default 1000000,
    credits bigint not null default 0
);

-- Senders lock one of these rows, which orders their sends on that account's key.
create table turns (
    account integer,
    step text,
    taken bigint not null default 0,
    placed bigint not null default 0,
    open boolean not null default true,
    primary key (account, step)
);

-- A transfer is committed if, and only if, it is here. Its id is also that of its first message.
create table transfers (
    id uuid primary key,
    source integer not null,
    target integer not null,
    cents bigint not null,
    turn bigint,
    suspicious boolean not null
);

-- One row for each effect. A debit or credit takes its position while it has the account locked.
create table entries (
    position bigint generated always as identity,
    step text not null,
    transfer uuid not null,
    message uuid not null,
    account integer,
    cents bigint,
    turn bigint
);

-- What the tellers were told about their transactions. Loaded from a file after the run.
create table receipts (transfer uuid not null, outcome text not null);

create view missing_effects as
select id as transfer, step
from transfers, unnest(array['debit', 'clear', 'credit', 'audit']) as step
where not (suspicious and step = 'audit')
except
select transfer, step from entries;

insert into accounts (id) select generate_series(0, 999);
insert into turns (account, step) select id, unnest(array['debit', 'credit']) from accounts;
