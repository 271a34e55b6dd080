select count(*) from relayer.messages where lane = 'shipping'
