caravan_library(service_state
  PUBLIC caravan_service_config
  PRIVATE nlohmann_json::nlohmann_json SQLite::SQLite3)
