insert into invoices (order_id, cents) values ($1, $2)
