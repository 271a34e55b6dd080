select {fan_out}(inbox_id, message_id, message_type, key, headers, body)
from unnest($1::uuid[], $2::text[], $3::text[], $4::text[], $5::text[], $6::bytea[])
    with ordinality as message (inbox_id, message_id, message_type, key, headers, body, place)
order by place
