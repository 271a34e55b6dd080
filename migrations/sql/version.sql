select version, compatible_with from {migrations} order by version desc limit 1
