select (select last_value from entries_position_seq), exists (select from relayer.messages union all select from audit.messages)
