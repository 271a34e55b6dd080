-- Waits for the tellers that are in a transaction, and turns away all later ones.
update turns set open = false where step = 'debit'
