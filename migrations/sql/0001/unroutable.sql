-- Sets outbox rows aside, so that they hold up neither their key nor the dispatcher.
create function {set_aside}(p_ids uuid[], p_seqs bigint[], p_leases bigint[]) returns void
language plpgsql as $$
declare
    line_key text;
begin
    perform {lock_lines}('');
    for i in 1 .. cardinality(p_ids) loop
        update {messages} set state = 'unroutable', lease = null, abandoned = 0, last_error = 'no subscriber'
        where inbox_id = p_ids[i] and seq = p_seqs[i] and lease = p_leases[i]
        returning key into line_key;
        if line_key is not null then
            perform {next_turn}('', line_key);
        end if;
    end loop;
end $$;

-- Gives up to p_limit unroutable rows of each type another try. Null means every type.
-- Returns whether there were any.
create function {retry_unroutable}(p_types text[], p_limit integer) returns boolean language plpgsql as $$
declare
    one_type text;
    one record;
    previous_key text;
begin
    if cardinality({unroutable_types}()) = 0 then
        return false;
    end if;
    perform {lock_lines}('');
    foreach one_type in array coalesce(p_types, {unroutable_types}()) loop
        previous_key := null;
        for one in
            select ctid, key from {messages} where state = 'unroutable' and message_type = one_type
            order by key, seq limit p_limit
        loop
            if one.key is null then
                update {messages} set state = 'ready', due_at = clock_timestamp() where ctid = one.ctid;
            elsif one.key is distinct from previous_key then
                perform {rejoin}({unroutable_types}(), one.key);
                perform {next_turn}('', one.key);
                previous_key := one.key;
            end if;
        end loop;
    end loop;
    return true;
end $$;
