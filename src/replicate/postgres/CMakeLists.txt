caravan_library(replicate_postgres
  PUBLIC caravan_replicate
  PRIVATE caravan_postgres nlohmann_json::nlohmann_json)
