select lane, left(message_type, 2048) as message_type, left(key, 2048) as key, attempts, last_error,
    case when state = 'unroutable' then 'unroutable'
         when scheduled_for > now() then 'scheduled'
         when lease is not null and due_at > now() then 'running'
         when state = 'queued' and exists (
             select from {dead_letters} letter where blocks_key and consumer = lane and letter.key = m.key
         ) then 'blocked'
         when state = 'queued' then 'in_line'
         when last_error <> 'no subscriber' then 'retrying'
         else 'waiting' end as stage,
    case when lease is null and due_at > now() then date_part('epoch', due_at) end as due_at,
    date_part('epoch', now() - created_at) as age
from {messages} m where {has_id}(inbox_id, message_id, $1, $2)
order by lane, seq limit $3
