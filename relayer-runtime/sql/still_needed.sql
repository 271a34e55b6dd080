select array(select {still_needed}($1, $2, $3::text[]::timestamptz[]))
