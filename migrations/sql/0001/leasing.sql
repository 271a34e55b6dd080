-- Finds the rows that are still held under the given leases. OFFSET keeps it to one probe a row.
create function {held}(p_ids uuid[], p_seqs bigint[], p_leases bigint[]) returns tid[]
language plpgsql stable as $$
begin
    return array(
        select m.ctid
        from unnest(p_ids, p_seqs, p_leases) as ref (inbox_id, seq, lease),
        lateral (
            select ctid from {messages}
            where inbox_id = ref.inbox_id and seq = ref.seq and lease = ref.lease offset 0
        ) m
    );
end $$;

-- Leases up to p_limit due rows. They pass p_bytes by at most one row.
create function {lease}(
    p_lane text, p_from timestamptz, p_limit integer, p_bytes bigint, p_lease bigint, p_seconds float8
) returns table (
    inbox_id uuid, seq bigint, was_due timestamptz, created_at timestamptz, scheduled_for timestamptz,
    attempts integer, abandoned integer, crashes integer, state text, message_id text, message_type text,
    key text, headers json, body bytea, last_error text, history jsonb, transport text
) language plpgsql as $$
#variable_conflict use_column
declare
    moment timestamptz := clock_timestamp();
    rows_found tid[];
    newest timestamptz;
begin
    select array_agg(ctid), max(due_at) into rows_found, newest
    from (
        select ctid, due_at, sum(size) over (order by due_at rows unbounded preceding) - size as bytes_before
        from (
            select ctid, due_at, octet_length(body) + octet_length(headers::text) as size from {messages}
            where lane = p_lane and state in ('ready', 'head') and due_at between p_from and moment
            order by due_at limit p_limit for update skip locked
        ) due
    ) sized
    where bytes_before < p_bytes;

    return query
    update {messages} m
    set due_at = moment + make_interval(secs => p_seconds),
        abandoned = m.abandoned + (m.lease is not null)::integer,
        lease = p_lease
    where m.ctid = any(rows_found)
    returning m.inbox_id, m.seq, newest, m.created_at, m.scheduled_for, m.attempts, m.abandoned, m.crashes,
        m.state, m.message_id, m.message_type, m.key, m.headers, m.body, m.last_error, m.history, m.transport;
end $$;

create function {renew}(p_ids uuid[], p_seqs bigint[], p_leases bigint[], p_seconds float8)
returns table (seq bigint, lease bigint) language plpgsql as $$
declare
    rows_held tid[] := {held}(p_ids, p_seqs, p_leases);
begin
    return query
    update {messages} m set due_at = clock_timestamp() + make_interval(secs => p_seconds)
    where m.ctid = any(rows_held) and m.lease = any(p_leases)
    returning m.seq, m.lease;
end $$;

create function {finish}(p_ids uuid[], p_seqs bigint[], p_leases bigint[]) returns void
language plpgsql as $$
declare
    rows_held tid[] := {held}(p_ids, p_seqs, p_leases);
begin
    delete from {messages} where ctid = any(rows_held) and lease = any(p_leases);
end $$;

-- Ends the leases. A head stays at the head, so its key waits with it. A null changes nothing.
create function {put_back}(
    p_ids uuid[], p_seqs bigint[], p_leases bigint[], p_delays float8[],
    p_identities uuid[], p_attempts integer[], p_errors text[], p_histories text[], p_survived boolean[]
) returns void language plpgsql as $$
begin
    for i in 1 .. cardinality(p_ids) loop
        update {messages}
        set lease = null,
            due_at = clock_timestamp() + make_interval(secs => p_delays[i]),
            inbox_id = coalesce(p_identities[i], inbox_id),
            attempts = coalesce(p_attempts[i], attempts),
            last_error = coalesce(p_errors[i], last_error),
            history = coalesce(p_histories[i]::jsonb, history),
            abandoned = case when p_survived[i] then 0 else abandoned end,
            crashes = case when p_survived[i] then 0 else crashes end
        where inbox_id = p_ids[i] and seq = p_seqs[i] and lease = p_leases[i];
    end loop;
end $$;
