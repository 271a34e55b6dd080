analyze relayer.messages
