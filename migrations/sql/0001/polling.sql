-- For each lane: its oldest due row, whether arrivals are due, and when its next row falls due.
create function {poll}(p_lanes text[])
returns table (name text, oldest_due timestamptz, arrivals boolean, next_due timestamptz)
language plpgsql stable as $$
declare
    moment timestamptz := clock_timestamp();
begin
    return query
    select one_lane,
        (select due_at from {messages} where lane = one_lane and state in ('ready', 'head') and due_at <= moment
         order by due_at limit 1),
        (select true from {messages} where lane = one_lane and state = 'arriving' and due_at <= moment
         order by due_at limit 1) is not null,
        least(
            (select due_at from {messages} where lane = one_lane and state in ('ready', 'head') and due_at > moment
             order by due_at limit 1),
            (select due_at from {messages} where lane = one_lane and state = 'arriving' and due_at > moment
             order by due_at limit 1)
        )
    from unnest(p_lanes) as one_lane;
end $$;
