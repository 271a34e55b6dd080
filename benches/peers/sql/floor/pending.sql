select where false
