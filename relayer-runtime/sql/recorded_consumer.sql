select message_types, transports, ordered from {consumers} where name = $1
