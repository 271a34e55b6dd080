insert into entries (step, transfer, message) values ($1, $2, $3)
