-- Writes dead letters. Each replaces its leased row, or has a null p_seqs and came from a broker.
create function {dead_letter}(
    p_lane text, p_block_keys boolean, p_ids uuid[], p_seqs bigint[], p_leases bigint[],
    p_identities uuid[], p_message_ids text[], p_types text[], p_keys text[], p_headers text[], p_bodies bytea[],
    p_attempts integer[], p_causes text[], p_histories text[]
) returns void language plpgsql as $$
declare
    was_head boolean;
    is_repeat boolean;
begin
    perform {lock_lines}(p_lane);
    for i in 1 .. cardinality(p_seqs) loop
        was_head := false;
        if p_seqs[i] is not null then
            delete from {messages} where inbox_id = p_ids[i] and seq = p_seqs[i] and lease = p_leases[i]
            returning state = 'head' into was_head;
            continue when not found;
        end if;
        -- A further copy of a message renews its letter. Without an id, equal bytes can be two messages.
        is_repeat := false;
        if p_identities[i] not in ('00000000-0000-0000-0000-000000000000', 'ffffffff-ffff-ffff-ffff-ffffffffffff') then
            update {dead_letters}
            set failed_at = clock_timestamp(), attempts = p_attempts[i], cause = p_causes[i],
                history = p_histories[i]::jsonb, ordered = ordered or was_head,
                blocks_key = blocks_key or (was_head and p_block_keys)
            where inbox_id = p_identities[i] and consumer = p_lane and message_type = p_types[i]
                and key is not distinct from p_keys[i] and body = p_bodies[i];
            is_repeat := found;
        end if;
        if not is_repeat then
            insert into {dead_letters} (
                inbox_id, attempts, ordered, blocks_key, consumer, message_id, message_type, key, headers, body,
                cause, history
            ) values (
                p_identities[i], p_attempts[i], was_head, was_head and p_block_keys, p_lane, p_message_ids[i],
                p_types[i], p_keys[i], p_headers[i]::json, p_bodies[i], p_causes[i], p_histories[i]::jsonb
            );
        end if;
        if was_head then
            perform {next_turn}(p_lane, p_keys[i]);
        end if;
    end loop;
end $$;

-- Replays or discards dead letters, and returns the consumer of each one that was still there.
create function {take_dead_letters}(p_ids bigint[], p_replay boolean) returns setof text language plpgsql as $$
declare
    one_lane text;
    one_id bigint;
    letter {dead_letters};
begin
    for one_lane in select distinct consumer from {dead_letters} where id = any(p_ids) order by 1 loop
        perform {lock_lines}(one_lane);
    end loop;
    for one_id in select unnest(p_ids) order by 1 loop
        delete from {dead_letters} where id = one_id returning * into letter;
        continue when not found;
        if p_replay then
            insert into {messages} (inbox_id, lane, state, due_at, message_id, message_type, key, headers, body, history)
            values (
                letter.inbox_id, letter.consumer,
                case when letter.blocks_key then 'head' when letter.ordered then 'arriving' else 'ready' end,
                case when letter.ordered and not letter.blocks_key then '-infinity' else clock_timestamp() end,
                letter.message_id, letter.message_type, letter.key, letter.headers, letter.body, letter.history
            );
        elsif letter.blocks_key then
            perform {next_turn}(letter.consumer, letter.key);
        end if;
        return next letter.consumer;
    end loop;
end $$;
