select version() as version,
    current_setting('server_version_num') as version_number,
    current_setting('transaction_read_only') as read_only,
    (now() <> statement_timestamp())::text as in_transaction,
    current_setting('server_encoding') as encoding
