-- A plan made while a table is empty lives on when it is full, so these may only use an index.
do $$
declare
    name text;
begin
    foreach name in array array[
        '{lease}', '{renew}', '{finish}', '{put_back}', '{advance}', '{set_aside}', '{retry_unroutable}',
        '{line_up}', '{dead_letter}', '{take_dead_letters}', '{poll}', '{still_needed}', '{may_skip_outbox}'
    ] loop
        execute format(
            'alter function %s set enable_seqscan = off set enable_bitmapscan = off set jit = off '
            'set plan_cache_mode = force_generic_plan', name);
    end loop;
end $$;

insert into {migrations} (version, compatible_with) values (1, 1);
