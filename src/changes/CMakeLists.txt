caravan_library(changes PUBLIC caravan_pg PRIVATE caravan_storage)
