update {messages} set key = $4 where inbox_id = $1 and seq = $2 and lease = $3
