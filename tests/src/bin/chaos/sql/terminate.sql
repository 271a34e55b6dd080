select pg_terminate_backend(pid) from (
    select pid from pg_stat_activity where application_name = 'replica'
    order by state = 'idle', random() limit $1
) chosen
