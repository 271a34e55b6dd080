select inbox_id, seq, attempts, abandoned, crashes, message_id, message_type, key, headers, body, history, transport,
    state = 'head' as is_head,
    last_error is not distinct from 'no subscriber' as awaited_subscriber,
    date_part('epoch', statement_timestamp() - coalesce(scheduled_for, created_at)) as age,
    (date_part('epoch', greatest(was_due, 'epoch')) * 1000000)::bigint as batch_due
from {lease}($1, case when $2 > 0 then to_timestamp($2 / 1e6::float8) else '-infinity' end, $3, $4, $5, $6)
