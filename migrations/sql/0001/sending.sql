-- Writes a copy for each subscriber. Returns a hint for each: '>' or '+' (ordered), then the lane.
create function {fan_out}(
    p_id uuid, p_message_id text, p_type text, p_key text, p_headers text, p_body bytea
) returns text[] language plpgsql as $$
declare
    subscriber record;
    in_line boolean;
    hints text[];
begin
    for subscriber in
        select consumer, ordered, own_identity from {subscriptions} where message_type = p_type
    loop
        in_line := subscriber.ordered and p_key is not null;
        insert into {messages} (inbox_id, lane, state, due_at, message_id, message_type, key, headers, body)
        values (
            case when subscriber.own_identity then '00000000-0000-0000-0000-000000000000' else p_id end,
            subscriber.consumer,
            case when in_line then 'arriving' else 'ready' end,
            case when in_line then '-infinity' else clock_timestamp() end,
            p_message_id, p_type, p_key, p_headers::json, p_body
        );
        hints := hints || (case when in_line then '+' else '>' end || subscriber.consumer);
    end loop;
    return hints;
end $$;

-- Writes a transaction's sends. A route is one of:
--   outbox         a pending row
--   hand           a row that is already leased to the sender's own dispatcher
--   queue          straight into the built-in queue, where that keeps the order
--   queue_or_drop  the same, and nothing is kept when nobody subscribes
create function {send}(
    p_guarded boolean, p_lease bigint, p_lease_seconds float8,
    p_ids uuid[], p_types text[], p_keys text[], p_headers text[], p_bodies bytea[],
    p_routes text[], p_delays float8[], p_times float8[], p_transports text[],
    out hints text[], out handed bigint[], out queued integer
) language plpgsql as $$
declare
    due timestamptz;
    copies text[];
    hint text;
    new_seq bigint;
begin
    if p_guarded and current_setting('relayer.transaction', true) is distinct from 'open' then
        raise exception 'the transaction that these messages were sent in has ended'
            using errcode = 'invalid_transaction_termination';
    end if;
    hints := array[]::text[];
    handed := array[]::bigint[];
    queued := 0;
    for i in 1 .. cardinality(p_ids) loop
        due := coalesce(to_timestamp(p_times[i]), clock_timestamp() + make_interval(secs => p_delays[i]));
        if due is null and p_routes[i] in ('queue', 'queue_or_drop') then
            copies := null;
            if p_keys[i] is null then
                copies := {fan_out}(p_ids[i], p_ids[i]::text, p_types[i], null, p_headers[i], p_bodies[i]);
                if copies is null and p_routes[i] = 'queue' then
                    insert into {messages} (
                        inbox_id, lane, state, due_at, message_id, message_type, headers, body, transport, last_error
                    ) values (
                        p_ids[i], '', 'unroutable', clock_timestamp(), p_ids[i]::text, p_types[i],
                        p_headers[i]::json, p_bodies[i], p_transports[i], 'no subscriber'
                    );
                end if;
                copies := coalesce(copies, array[]::text[]);
            -- An ordered subscriber must not see this row before older ones that are in the outbox.
            elsif (select not bool_or(ordered) from {subscriptions} where message_type = p_types[i]) then
                copies := {fan_out}(p_ids[i], p_ids[i]::text, p_types[i], p_keys[i], p_headers[i], p_bodies[i]);
            end if;
            if copies is not null then
                foreach hint in array copies loop
                    if hint <> all(hints) then hints := hints || hint; end if;
                end loop;
                queued := queued + (cardinality(copies) > 0)::integer;
                continue;
            end if;
        end if;

        insert into {messages} (
            inbox_id, lane, state, due_at, scheduled_for, lease, message_id, message_type, key, headers, body, transport
        ) values (
            p_ids[i], '',
            case when p_keys[i] is null then 'ready' else 'arriving' end,
            case when due is not null then greatest(due, clock_timestamp())
                 when p_keys[i] is not null then '-infinity'
                 when p_routes[i] = 'hand' then clock_timestamp() + make_interval(secs => p_lease_seconds)
                 else clock_timestamp() end,
            case when due is not null then greatest(due, clock_timestamp()) end,
            case when p_routes[i] = 'hand' then p_lease end,
            p_ids[i]::text, p_types[i], p_keys[i], p_headers[i]::json, p_bodies[i], p_transports[i]
        ) returning seq into new_seq;
        if p_routes[i] = 'hand' then
            handed := handed || new_seq;
        else
            hint := case when due is not null then '@' when p_keys[i] is null then '>' else '+' end;
            if hint <> all(hints) then hints := hints || hint; end if;
        end if;
    end loop;
end $$;

-- Adds types to a consumer's subscription. When it turns ordered, its waiting rows join their lines.
create function {subscribe}(p_consumer text, p_types text[], p_ordered boolean, p_own_identity boolean)
returns void language plpgsql as $$
begin
    perform {lock_lines}(p_consumer);
    if p_ordered and exists (select from {subscriptions} where consumer = p_consumer and not ordered) then
        update {messages} set state = 'arriving', due_at = '-infinity'
        where lane = p_consumer and state = 'ready' and key is not null and lease is null;
    end if;
    update {subscriptions} set ordered = p_ordered, own_identity = p_own_identity
    where consumer = p_consumer and (ordered, own_identity) <> (p_ordered, p_own_identity);
    insert into {subscriptions} (message_type, consumer, ordered, own_identity)
    select unnest(p_types), p_consumer, p_ordered, p_own_identity
    on conflict do nothing;
end $$;
