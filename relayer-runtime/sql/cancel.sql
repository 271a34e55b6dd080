-- The concatenations keep the planner to the primary key.
delete from {messages}
where inbox_id = $1 and lane || '' = '' and state || '' in ('ready', 'arriving')
    and scheduled_for is not null and lease is null and attempts = 0
