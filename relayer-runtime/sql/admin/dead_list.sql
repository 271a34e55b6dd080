-- A message that was refused for its size can have texts of any length.
select <columns>,
    left(message_id, 2048) as message_id, left(message_type, 2048) as message_type, left(key, 2048) as key
from {dead_letters}
where <filter> and id < $12
order by id desc limit $13
