select consumer, count(*) as letters from {take_dead_letters}($1, $2) as consumer group by consumer
