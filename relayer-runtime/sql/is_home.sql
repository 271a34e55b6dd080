select exists (select from {subscriptions})
    or exists (select from {consumers})
    or exists (select from {dead_letters})
    or exists (select from {locations} where role = 'outbox')
