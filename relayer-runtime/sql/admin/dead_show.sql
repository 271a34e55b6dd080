select <columns>, message_id, message_type, key, headers, body, history from {dead_letters} where id = $1
