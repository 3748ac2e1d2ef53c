add_subdirectory(shards)
add_subdirectory(segments)
caravan_library(rebalance
  PUBLIC caravan_pg caravan_rebalance_segments caravan_rebalance_shards
  PRIVATE caravan_storage nlohmann_json::nlohmann_json)
