select ((select sum(placed) from turns where step = 'debit') - (select sum(credits) from accounts))::bigint
