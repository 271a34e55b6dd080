select count(*) as letters, coalesce(max(id), 0) as last_id, date_part('epoch', now()) as now
from {dead_letters} where <filter>
