select exists (select from pg_stat_activity where wait_event = 'SyncRep')
