id, consumer, attempts, blocks_key, cause, cause_group, octet_length(body)::bigint as body_bytes,
date_part('epoch', failed_at) as failed_at, date_part('epoch', now() - failed_at) as age
