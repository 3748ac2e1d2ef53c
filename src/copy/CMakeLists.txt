caravan_library(copy
  PUBLIC caravan_archive caravan_store caravan_warehouse caravan_files_read caravan_files_write
  PRIVATE caravan_storage nlohmann_json::nlohmann_json Parquet::parquet_shared simdjson::simdjson)
set_source_files_properties(segment_jobs.cc
  PROPERTIES COMPILE_DEFINITIONS CARAVAN_VERSION="${PROJECT_VERSION}")
