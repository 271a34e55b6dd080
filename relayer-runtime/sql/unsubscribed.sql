select name from unnest($1::text[]) as name where not exists (select from {subscriptions} where consumer = name)
