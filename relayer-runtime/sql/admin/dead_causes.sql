with causes as (
    select consumer, cause_group, count(*) as letters, count(*) filter (where blocks_key) as blocked_keys,
        min(cause collate "C") <> max(cause collate "C") as varies,
        max(id) as last_id, min(failed_at) as oldest, max(failed_at) as newest
    from {dead_letters} where <filter>
    group by consumer, cause_group
    order by letters desc, last_id desc offset $12 limit $13
)
select causes.consumer, causes.cause_group, letters, blocked_keys, latest.cause, varies,
    date_part('epoch', now() - oldest) as oldest, date_part('epoch', now() - newest) as newest
from causes join {dead_letters} latest on latest.id = last_id
order by letters desc, last_id desc
