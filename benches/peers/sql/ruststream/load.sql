insert into order_jobs (payload) select unnest($1::bytea[])
