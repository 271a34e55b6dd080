begin;
declare relayer_guard cursor with hold for select current_setting('COMMIT is not allowed: Relayer owns this transaction');
set local relayer.transaction = 'open'
