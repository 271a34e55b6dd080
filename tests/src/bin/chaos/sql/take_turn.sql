update turns set taken = taken + 1 where account = $1 and step = 'credit' returning taken
