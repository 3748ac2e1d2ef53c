caravan_library(backup PUBLIC caravan_copy)
