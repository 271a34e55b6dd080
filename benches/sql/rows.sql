select count(*) from relayer.messages
