select id, consumer, key, cause, date_part('epoch', now() - failed_at) as age, (
    select count(*) from (
        select from {messages} m where m.lane = letter.consumer and m.key = letter.key and m.state = 'queued' limit $3
    ) line
) as waiting
from (
    select id, consumer, key, cause, failed_at from {dead_letters}
    where blocks_key and ($1::text is null or consumer = $1) order by id limit $2
) letter
order by id
