select consumer, count(*) as letters from {exhume}($1, $2) as consumer group by consumer
