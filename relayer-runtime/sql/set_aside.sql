select {set_aside}($1, $2, $3)
