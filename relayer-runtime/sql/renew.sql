select seq, lease from {renew}($1, $2, $3, $4)
