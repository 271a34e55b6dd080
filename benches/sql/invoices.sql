select count(*), count(distinct order_id), coalesce(sum(cents), 0)::bigint from invoices
