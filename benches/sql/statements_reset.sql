create extension if not exists pg_stat_statements;
select pg_stat_statements_reset(0, oid, 0) from pg_database where datname = current_database();
