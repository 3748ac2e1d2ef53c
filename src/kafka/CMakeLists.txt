caravan_library(kafka PUBLIC caravan_pg)
