insert into outbox (id, body) values ($1, $2)
