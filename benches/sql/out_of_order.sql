select count(*) from (
    select cents, lag(cents) over (partition by cents % $1 order by id) as before from invoices
) as invoice
where cents < before
