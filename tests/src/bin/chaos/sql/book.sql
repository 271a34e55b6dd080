with booked as (
    update accounts
    set balance = balance + $5, credits = credits + ($1 = 'credit')::integer
    where id = $4 returning id
)
insert into entries (step, transfer, message, account, cents, turn) select $1, $2, $3, id, $5, $6 from booked
