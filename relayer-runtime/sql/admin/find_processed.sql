select consumer, date_part('epoch', processed_at) as processed_at from {inbox} where message_id = any($1) order by 2
