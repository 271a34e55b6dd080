select schema_name, prefix from {locations}
where role = $1 and to_regclass(format('%I.%I', schema_name, prefix || 'messages')) is not null
order by 1, 2
