-- $6 says whether the transfers keep their order.
with turn as (
    update turns set placed = placed + cardinality($2::uuid[]), taken = taken + cardinality($2) * $6::boolean::integer
    where account = $1 and step = 'debit' and open
    returning case when $6 then taken - cardinality($2) end as previous
)
insert into transfers (id, source, target, cents, turn, suspicious)
select id, $1, target, cents, previous + place, suspicious
from turn, unnest($2, $3::integer[], $4::bigint[], $5::boolean[])
    with ordinality as batch (id, target, cents, suspicious, place)
returning *
