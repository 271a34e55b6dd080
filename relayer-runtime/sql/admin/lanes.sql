-- One pass over the table. No index holds a row's age, and one that did would slow every message.
with kinds as (
    select lane, message_type, state = 'unroutable' as unroutable, scheduled_for > now() as scheduled,
        lease is not null and due_at > now() as running,
        last_error <> 'no subscriber' as retrying,
        count(*) as messages, min(coalesce(scheduled_for, created_at)) as since, max(last_error collate "C") as error
    from {messages} group by 1, 2, 3, 4, 5, 6
)
select lane, left(message_type, 2048) as message_type, unroutable, running, messages, error,
    scheduled is true as scheduled, retrying is true as retrying,
    abs(date_part('epoch', now() - since)) as distance
from kinds
