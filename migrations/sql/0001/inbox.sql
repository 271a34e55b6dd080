-- A function keeps its plan, while a statement sent along with BEGIN is planned every time.
-- The SET clause restores the caller's lock_timeout afterwards.
create function {claim}(p_consumer text, p_id uuid, p_retention interval, p_wait text) returns boolean
language plpgsql set lock_timeout = 0 as $$
begin
    p_wait := set_config('lock_timeout', p_wait, true);
    insert into {inbox} (message_id, consumer, processed_at, expires_at)
    values (p_id, p_consumer, now(), now() + p_retention)
    on conflict do nothing;
    return found;
end $$;
