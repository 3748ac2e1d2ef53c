caravan_library(archive_intake
  PUBLIC caravan_archive caravan_kafka
  PRIVATE nlohmann_json::nlohmann_json simdjson::simdjson)

# The floor of `./run bench archive`.
add_executable(discard EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/discard.cc)
target_include_directories(discard SYSTEM PRIVATE ${CARAVAN_RDKAFKA_HEADERS})
target_link_libraries(discard PRIVATE ${CARAVAN_RDKAFKA})
