-- Breaks every rule once. It is never committed.
insert into transfers values (gen_random_uuid(), 0, 1, 1, 1, true);
insert into entries (step, transfer, message, account, cents, turn)
select step, transfer, message, account, cents, turn from entries where turn is not null limit 1;
insert into entries (step, transfer, message) values ('clear', gen_random_uuid(), gen_random_uuid());
insert into receipts values (gen_random_uuid(), 'committed');
update accounts set balance = balance + 1 where id = 2;
insert into relayer.messages (inbox_id, due_at, lane, state, message_type, headers, body)
values (gen_random_uuid(), now(), '', 'ready', 'stuck', '{}', '');
insert into relayer.dead_letters (
    inbox_id, attempts, ordered, blocks_key, consumer, message_type, headers, body, cause, history
) values (gen_random_uuid(), 1, false, false, 'bank.clearing', 'wrong', '{}', '{}', 'sabotage', '[]');
