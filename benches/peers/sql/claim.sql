insert into inbox (message_id, consumer) values ($1, 'billing') on conflict do nothing
