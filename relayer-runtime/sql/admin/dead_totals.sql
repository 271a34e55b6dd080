select consumer, count(*) as letters, count(distinct key) filter (where blocks_key) as blocked_keys
from (select consumer, blocks_key, key from {dead_letters} where blocks_key) blocking group by consumer
union all
select consumer, count(*), 0 from {dead_letters} where not blocks_key group by consumer
