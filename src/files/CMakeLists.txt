caravan_library(files PUBLIC caravan_pg)
