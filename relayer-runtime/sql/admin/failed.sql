select floor((date_part('epoch', failed_at) - $1) / $2)::bigint as step, count(*) as messages
from {dead_letters} where failed_at >= to_timestamp($1) group by 1
