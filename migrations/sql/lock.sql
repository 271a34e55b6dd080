-- One lock for the whole database, because several prefixes can race to create one schema.
select pg_advisory_xact_lock(hashtextextended('relayer migrations', 0))
