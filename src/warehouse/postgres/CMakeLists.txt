caravan_library(postgres PUBLIC caravan_pg)
