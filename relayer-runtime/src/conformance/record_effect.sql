insert into effects (consumer, replica, number) values ($1, $2, $3)
