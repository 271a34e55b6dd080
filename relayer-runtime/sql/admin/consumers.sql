-- A consumer of another context has only its subscriptions here.
select coalesce(name, consumer) as name,
    coalesce(message_types, subscribed_types) as message_types,
    coalesce(transports, array['postgres']) as transports,
    coalesce(recorded.ordered, subscribed.ordered) as ordered,
    date_part('epoch', started_at) as started_at
from {consumers} recorded
full join (
    select consumer, array_agg(message_type order by message_type) as subscribed_types, bool_or(ordered) as ordered
    from {subscriptions} group by consumer
) subscribed on consumer = name
order by 1
