caravan_library(health_query
  PUBLIC caravan_health
  PRIVATE caravan_files_read nlohmann_json::nlohmann_json)
