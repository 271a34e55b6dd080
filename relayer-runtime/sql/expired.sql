select message_id, consumer, expires_at::text as expiry from {inbox}
where expires_at >= $1::text::timestamptz and expires_at < now()
order by expires_at offset $2 limit $3
