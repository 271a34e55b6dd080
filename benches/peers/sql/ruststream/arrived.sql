select count(*) from issued_jobs
