-- Every claim is filed under a fresh id, so no delivery is ever known as a repeat.
create function forget() returns trigger language plpgsql as $$
begin
    new.message_id := gen_random_uuid();
    return new;
end $$;

create trigger forget before insert on relayer.inbox for each row execute function forget();
create trigger forget before insert on audit.inbox for each row execute function forget();
