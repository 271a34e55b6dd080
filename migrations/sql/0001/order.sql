-- One transaction at a time changes the lines of a lane. Senders never take this lock.
create function {lock_lines}(p_lane text) returns void language plpgsql as $$
begin
    if current_setting('transaction_isolation') <> 'read committed' then
        raise exception 'ordered rows can only be moved under READ COMMITTED'
            using errcode = 'inappropriate_isolation_level_for_branch_transaction';
    end if;
    perform pg_advisory_xact_lock(hashtextextended('{messages}' || p_lane, 0));
end $$;

create function {unroutable_types}() returns text[] language plpgsql stable as $$
declare
    types text[] := array[]::text[];
    next_type text := '';
begin
    loop
        select message_type into next_type from {messages}
        where state = 'unroutable' and message_type > next_type order by message_type limit 1;
        exit when not found;
        types := types || next_type;
    end loop;
    return types;
end $$;

-- Returns a key's oldest unroutable row of each given type to its old place in line.
create function {rejoin}(p_types text[], p_key text) returns boolean language plpgsql as $$
declare
    one_type text;
    any_found boolean := false;
begin
    foreach one_type in array p_types loop
        update {messages} set state = 'queued'
        where ctid = (
            select ctid from {messages}
            where state = 'unroutable' and message_type = one_type and key = p_key order by seq limit 1
        );
        any_found := any_found or found;
    end loop;
    return any_found;
end $$;

-- Makes the first row of a key its head, unless the key has a head or a dead letter blocks it.
create function {next_turn}(p_lane text, p_key text) returns void language plpgsql as $$
declare
    front record;
begin
    loop
        select ctid, state, seq, message_type into front from {messages}
        where lane = p_lane and key = p_key and state in ('head', 'queued')
        order by state, seq limit 1;
        if not found or front.state = 'head' then
            return;
        elsif p_lane <> '' then
            perform from {dead_letters} where blocks_key and consumer = p_lane and key = p_key limit 1;
            if found then return; end if;
            exit;
        end if;
        -- A subscriber may have just appeared, and this row must not overtake an older one of its type.
        perform from {messages}
        where state = 'unroutable' and message_type = front.message_type and key = p_key and seq < front.seq
        limit 1;
        exit when not found;
        update {messages} set state = 'unroutable', last_error = 'no subscriber' where ctid = front.ctid;
    end loop;
    update {messages} set state = 'head', due_at = clock_timestamp() where ctid = front.ctid;
end $$;

-- Deletes finished heads, lets up to p_admit arrivals join their lines, and returns how many did.
create function {advance}(p_lane text, p_ids uuid[], p_seqs bigint[], p_leases bigint[], p_admit integer)
returns integer language plpgsql as $$
declare
    moment timestamptz;
    one record;
    waiting_types text[] := array[]::text[];
    previous_key text;
    taken boolean;
    admitted integer := 0;
begin
    perform {lock_lines}(p_lane);
    moment := clock_timestamp();
    if p_lane = '' then
        waiting_types := {unroutable_types}();
    end if;

    for i in 1 .. cardinality(p_ids) loop
        delete from {messages} where inbox_id = p_ids[i] and seq = p_seqs[i] and lease = p_leases[i]
        returning message_type, key into one;
        continue when not found;
        if one.message_type = any(waiting_types) then
            perform {rejoin}(array[one.message_type], one.key);
        end if;
        perform {next_turn}(p_lane, one.key);
    end loop;
    if p_admit = 0 then
        return 0;
    end if;

    -- Immediate rows go by sequence number, which a clock that steps back cannot disturb.
    -- Delayed rows slot in between them by the time at which they fell due.
    for one in
        select ctid, key from (
            select ctid, key, seq, max(created_at) over (order by seq) as joined_at from (
                select ctid, key, seq, created_at from {messages}
                where lane = p_lane and state = 'arriving' and due_at = '-infinity'
                order by seq limit p_admit
            ) immediate
            union all
            select * from (
                select ctid, key, seq, due_at from {messages}
                where lane = p_lane and state = 'arriving' and due_at > '-infinity' and due_at <= moment
                order by due_at, seq limit p_admit for update skip locked
            ) delayed
        ) arrivals
        order by joined_at, seq limit p_admit
    loop
        taken := one.key is not distinct from previous_key;
        if not taken and cardinality(waiting_types) > 0 then
            taken := {rejoin}(waiting_types, one.key);
            if taken then perform {next_turn}(p_lane, one.key); end if;
        end if;
        if not taken then
            taken := exists (
                select from {messages} where lane = p_lane and key = one.key and state in ('head', 'queued')
            ) or exists (
                select from {dead_letters} where blocks_key and consumer = p_lane and key = one.key
            );
        end if;
        -- A new sequence number is the row's place in line.
        update {messages}
        set state = case when taken then 'queued' else 'head' end,
            seq = nextval('{message_seq}'),
            due_at = clock_timestamp()
        where ctid = one.ctid;
        previous_key := one.key;
        admitted := admitted + 1;
    end loop;
    return admitted;
end $$;

-- Sends leased rows to their lines. They were written while their consumer did not ask for order.
create function {line_up}(p_lane text, p_ids uuid[], p_seqs bigint[], p_leases bigint[]) returns void
language plpgsql as $$
declare
    rows_held tid[];
begin
    perform {lock_lines}(p_lane);
    update {subscriptions} set ordered = true where consumer = p_lane and not ordered;
    rows_held := {held}(p_ids, p_seqs, p_leases);
    update {messages} set state = 'arriving', due_at = '-infinity', lease = null
    where ctid = any(rows_held) and lease = any(p_leases);
end $$;
