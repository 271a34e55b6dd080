-- What the handlers did. Ordered attempts of one key never overlap, so `position` is their order.
create table effects (
    position bigint generated always as identity,
    consumer text not null,
    replica integer not null,
    number integer not null
)
