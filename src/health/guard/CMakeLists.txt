caravan_library(guard
  PUBLIC caravan_health_observe
  PRIVATE caravan_health_document nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
