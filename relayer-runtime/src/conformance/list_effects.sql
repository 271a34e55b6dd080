select replica, number from effects where consumer = $1 order by position
