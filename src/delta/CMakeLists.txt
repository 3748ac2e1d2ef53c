caravan_library(delta PUBLIC caravan_storage)
