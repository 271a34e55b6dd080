-- A replica that is suspended here must not keep a lane locked.
begin isolation level read committed; set local idle_in_transaction_session_timeout = '10s';
set local lock_timeout = '<wait>'
