-- No unique constraint hides a double effect.
create table orders (id bigint);
create table invoices (order_id bigint, cents bigint, attempt bigint);
create table letters (order_id bigint);

-- A duplicate leaves no trace of its own, but its claim fires this trigger like any other.
create table deliveries (message_id uuid);
create function count_delivery() returns trigger language plpgsql as $$
begin
    insert into deliveries values (new.message_id);
    return new;
end $$;
create trigger count_delivery before insert on inbox
for each row when (new.consumer = 'orders.billing') execute function count_delivery();
