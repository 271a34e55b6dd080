-- $1 is the number of messages.
select calls::float8 / $1, total_plan_time * 1000 / $1, total_exec_time * 1000 / $1,
    (shared_blks_hit + shared_blks_read)::float8 / $1, wal_bytes::float8 / $1,
    left(regexp_replace(query, '\s+', ' ', 'g'), 110)
from pg_stat_statements
where dbid = (select oid from pg_database where datname = current_database())
order by total_plan_time + total_exec_time desc limit 25
