select
    (select count(*) from deliveries),
    (select count(*) - count(distinct message_id) from deliveries),
    (select coalesce(sum(attempt - 1), 0)::bigint from invoices),
    (select count(*) from invoices),
    (select count(*) from letters),
    (select count(*) from (select from orders join invoices on order_id = id group by id having count(*) = 1) as once)
