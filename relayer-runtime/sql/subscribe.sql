select {subscribe}($1, $2, $3, $4)
