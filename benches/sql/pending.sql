-- Scheduled rows are due in a day, and are left out.
(select from relayer.messages where lane like 'billing%' and state in ('ready', 'head')
 order by lane desc, due_at desc limit 1)
union all
(select from relayer.messages where lane = '' and state in ('ready', 'head') and due_at < now() + interval '1 hour'
 order by due_at desc limit 1)
