insert into {messages} (
    lane, inbox_id, message_id, message_type, key, headers, body, attempts, last_error, history, state, due_at, abandoned
)
select $1, inbox_id, message_id, message_type, key, headers::json, body, attempts, last_error, history::jsonb,
    case when in_line then 'arriving' else 'ready' end,
    case when in_line then '-infinity' else clock_timestamp() + make_interval(secs => delay) end,
    abandoned::integer
from unnest(
    $2::uuid[], $3::text[], $4::text[], $5::text[], $6::text[], $7::bytea[],
    $8::integer[], $9::text[], $10::text[], $11::float8[], $12::boolean[], $13::boolean[]
) with ordinality as delivery (
    inbox_id, message_id, message_type, key, headers, body, attempts, last_error, history, delay, in_line, abandoned, place
)
order by place
