select count(*) from (select from relayer.inbox order by expires_at desc limit 1) as newest
