caravan_library(replicate PUBLIC caravan_follow caravan_kafka)
add_subdirectory(postgres)
add_subdirectory(kafka)
