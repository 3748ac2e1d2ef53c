caravan_library(doctor
  PUBLIC caravan_health
  PRIVATE caravan_citus caravan_greenplum caravan_health_document nlohmann_json::nlohmann_json)
