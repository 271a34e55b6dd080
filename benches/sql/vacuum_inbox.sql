vacuum analyze relayer.inbox
