caravan_library(files PUBLIC caravan_pg)
add_subdirectory(write)
add_subdirectory(read)
