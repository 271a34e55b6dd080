with deleted as (
    delete from {inbox} where ctid = any(array(
        select found.ctid
        from unnest($1::uuid[], $2::text[]) with ordinality as expired (id, consumer, place),
        lateral (
            select ctid from {inbox}
            where message_id = expired.id and consumer = expired.consumer and expires_at + interval '0' < now()
            for update skip locked
        ) found
        where place <> all($3::integer[])
    ))
    returning expires_at
)
select count(*) from deleted where expires_at = $4::text::timestamptz
