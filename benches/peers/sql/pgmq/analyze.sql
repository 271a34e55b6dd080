analyze pgmq.q_orders
