caravan_library(spark PUBLIC caravan_pg caravan_warehouse PRIVATE caravan_postgres nlohmann_json::nlohmann_json)
set_source_files_properties(serve.cc
  PROPERTIES COMPILE_DEFINITIONS CARAVAN_VERSION="${PROJECT_VERSION}")
