select name,
    case when oldest_due is not null then (extract(epoch from greatest(oldest_due, 'epoch')) * 1000000)::bigint end,
    arrivals,
    extract(epoch from least(next_due, now() + interval '1 day') - clock_timestamp())::float8
from {poll}($1)
