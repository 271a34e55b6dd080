-- The ids are of version 7, and rise with the time as real ones do.
insert into relayer.inbox (message_id, consumer, processed_at, expires_at)
select (lpad(to_hex((extract(epoch from moment) * 1000)::bigint), 12, '0') || '70008' || lpad(to_hex(n), 15, '0'))::uuid,
    'billing', moment, moment + $2::text::interval
from (
    select n, now() - interval '1 day' * (1 - n::float8 / $1) as moment
    from (select generate_series(1, $1::bigint) as n) as numbers
) as processed
