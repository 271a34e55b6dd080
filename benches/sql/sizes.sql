select (select count(*) from relayer.messages), pg_total_relation_size('relayer.messages')::float8 / 2 ^ 20,
    (select count(*) from relayer.inbox), pg_total_relation_size('relayer.inbox')::float8 / 2 ^ 20
