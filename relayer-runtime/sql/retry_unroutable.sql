select where {retry_unroutable}($1, $2)
