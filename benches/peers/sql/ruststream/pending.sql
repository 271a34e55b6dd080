select from order_jobs order by id desc limit 1
