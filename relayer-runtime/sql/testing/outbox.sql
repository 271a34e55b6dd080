select seq, message_id, message_type, key, headers, body from {messages} where lane = '' and seq > $1 order by seq
