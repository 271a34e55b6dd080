insert into {locations} (role, schema_name, prefix) values ($1, $2, $3) on conflict do nothing
