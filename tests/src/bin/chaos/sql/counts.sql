values
    ('messages', (select count(distinct message) from entries)),
    ('effects', (select count(*) from entries)),
    ('transfers committed', (select count(*) from transfers)),
    ('  of which in key order', (select count(turn) from transfers)),
    ('transfers rolled back', (select count(*) from receipts where outcome = 'rolled_back')),
    ('transfers of unknown outcome', (select count(*) from receipts where outcome = 'unknown')),
    ('  of which committed', (select count(*) from receipts join transfers on id = transfer where outcome = 'unknown')),
    ('transfers refused by the auditor', (select count(*) from transfers where suspicious))
