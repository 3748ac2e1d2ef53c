add_subdirectory(postgres)
add_subdirectory(greenplum)
add_subdirectory(citus)
caravan_library(warehouse PUBLIC caravan_core PRIVATE caravan_greenplum caravan_citus)
