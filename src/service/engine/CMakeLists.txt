caravan_library(service_engine
  PUBLIC caravan_service_state
  PRIVATE caravan_backup caravan_http CURL::libcurl nlohmann_json::nlohmann_json)
