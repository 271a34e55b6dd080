select case when exists (<pending>) then false else (select count(*) from invoices) >= $1 end
