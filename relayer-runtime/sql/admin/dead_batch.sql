-- The next letters after $12 and up to $13: at most $14, which pass $15 bytes by at most one.
select id from (
    select id, sum(size) over (order by id) - size as bytes_before
    from (
        select id, octet_length(body) as size from {dead_letters}
        where <filter> and id > $12 and id <= $13 order by id limit $14
    ) letters
) sized
where bytes_before < $15 order by id
