caravan_library(doctor
  PUBLIC caravan_health_observe
  PRIVATE caravan_citus caravan_greenplum caravan_health_document nlohmann_json::nlohmann_json)
