select count(*) from pgmq.q_issued
