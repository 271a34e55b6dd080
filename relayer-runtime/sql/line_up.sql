select {line_up}($1, $2, $3, $4)
