select from pgmq.q_orders order by msg_id desc limit 1
