caravan_library(health PUBLIC caravan_pg caravan_warehouse)
add_subdirectory(document)
