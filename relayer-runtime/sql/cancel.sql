-- A row that a dispatcher has ever held is due later than it was scheduled for.
-- The concatenations keep the planner to the primary key.
delete from {messages}
where inbox_id = $1 and lane || '' = '' and state || '' in ('ready', 'arriving')
    and lease is null and due_at <= scheduled_for
