caravan_library(follow
  PUBLIC caravan_store caravan_warehouse
  PRIVATE caravan_copy nlohmann_json::nlohmann_json)
