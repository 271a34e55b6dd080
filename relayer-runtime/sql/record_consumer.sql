insert into {consumers} (name, message_types, transports, ordered) values ($1, $2, $3, $4)
on conflict (name) do update
set message_types = excluded.message_types, transports = excluded.transports, ordered = excluded.ordered,
    started_at = now()
