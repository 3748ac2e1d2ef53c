caravan_library(storage PUBLIC caravan_core)
