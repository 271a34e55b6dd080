-- Inbox rows for each step of $2 seconds from $1 on. Only the expiry is indexed, so the retentions
-- in use are read first: from the row that expires last, and from the newest ids of version 7.
with retentions as (
    (select expires_at - processed_at as retention from {inbox} order by expires_at desc limit 1)
    union
    (select expires_at - processed_at from {inbox}
     where message_id < rpad(lpad(to_hex((date_part('epoch', now()) * 1000)::bigint), 12, '0'), 32, 'f')::uuid
     order by message_id desc limit 200)
)
select step, sum(messages)::bigint as messages
from retentions, lateral (
    select floor((date_part('epoch', processed_at) - $1) / $2)::bigint as step, count(*) as messages
    from {inbox}
    where expires_at between to_timestamp($1 + date_part('epoch', retention))
            and now() + make_interval(secs => date_part('epoch', retention))
        and expires_at - processed_at = retention
    group by 1
) steps
group by step
