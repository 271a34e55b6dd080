-- For each rule: how often it is broken, and a few of the cases.
with letters as (
    select consumer, cause, (convert_from(body, 'UTF8')::json -> 'transfer' ->> 'id')::uuid as transfer
    from (
        select consumer, cause, body from relayer.dead_letters
        union all select consumer, cause, body from audit.dead_letters
    ) every_letter
),
booked as (
    select step, account, turn, lag(turn, 1, 0::bigint) over (partition by step, account order by position) as previous
    from entries where turn is not null
),
moves as (
    select account, sum(cents) as cents
    from (select source as account, -cents as cents from transfers union all select target, cents from transfers) legs
    group by account
),
rules (rule, cases) as (values
    ('lost effects', array(select format('%s of %s', step, transfer) from missing_effects)),
    ('double effects', array(
        select format('%s of %s, %s times', step, transfer, count(*)) from entries
        group by transfer, step having count(*) > 1
    )),
    ('effects that were rolled back', array(
        select format('%s of %s', step, transfer) from entries left join transfers on id = transfer
        where id is null or (suspicious and step = 'audit')
    )),
    ('false answers to a commit', array(
        select format('%s was reported as %s', transfer, outcome) from receipts left join transfers on id = transfer
        where outcome = case when id is null then 'committed' else 'rolled_back' end
    )),
    ('money made or lost', array(
        select format('%s cents', sum(balance - opening)) from accounts having sum(balance - opening) <> 0
    )),
    ('wrong balances', array(
        select format('account %s has %s, not %s', id, balance, opening + coalesce(cents, 0))
        from accounts left join moves on account = id where balance <> opening + coalesce(cents, 0)
    )),
    ('effects out of key order', array(
        select format('%s %s of account %s came after %s', step, turn, account, previous) from booked
        where turn <> previous + 1
    )),
    ('stuck rows', array(
        select (to_jsonb(leftover) - 'body' - 'headers' - 'history')::text
        from (select * from relayer.messages union all select * from audit.messages) leftover
        order by state <> 'head', seq
    )),
    ('wrong dead letters', array(
        select format('%s of %s: %s', consumer, transfer, cause) from letters left join transfers on id = transfer
        where not (suspicious is true and consumer = 'bank.audit' and cause like '%suspicious transfer%')
        union all
        select format('%s of %s, %s times', consumer, transfer, count(*)) from letters
        group by consumer, transfer having count(*) > 1
    )),
    ('missing dead letters', array(
        select id::text from transfers where suspicious
        except select transfer::text from letters where consumer = 'bank.audit'
    ))
)
select rule, cardinality(cases), cases[:5] from rules
