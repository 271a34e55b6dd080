select from outbox order by id desc limit 1
