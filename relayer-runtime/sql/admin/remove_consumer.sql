select known, deleted, letters, its_transports from {remove_consumer}($1)
