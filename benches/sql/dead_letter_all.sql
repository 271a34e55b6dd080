insert into relayer.dead_letters (
    inbox_id, attempts, ordered, blocks_key, consumer, message_id, message_type, headers, body, cause, history
)
select inbox_id, 1, false, false, lane, message_id, message_type, headers, body, 'a planned failure', '[]'
from relayer.messages;
truncate relayer.messages;
analyze relayer.dead_letters;
