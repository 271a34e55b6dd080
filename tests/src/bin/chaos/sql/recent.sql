select * from (select * from transfers order by id desc limit 50) recent order by turn
