select from billing.outbox_events where published_at is null and failed_at is null order by occurred_at desc limit 1
