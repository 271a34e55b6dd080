update {messages} set crashes = crashes + 1 where inbox_id = $1 and seq = $2 and lease = $3
