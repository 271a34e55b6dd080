-- query_to_xml is the one way to run a generated query without creating a function.
select name, query_to_xml(
    format('select count(*), sum(hashtextextended(whole_row::text, 0)) from only %s as whole_row', name), true, true, ''
)::text
from pg_class, lateral (select oid::regclass::text as name) as named
where relkind = 'r' and relpersistence <> 't' and has_table_privilege(oid, 'select')
    and relnamespace not in ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
