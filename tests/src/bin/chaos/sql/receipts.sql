insert into receipts
select split_part(line, ' ', 1)::uuid, split_part(line, ' ', 2)
from unnest(string_to_array($1, e'\n')) as line where line ~ '^\S{36} (committed|rolled_back|unknown)$'
