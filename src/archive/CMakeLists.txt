caravan_library(archive
  PUBLIC caravan_delta caravan_files_read caravan_files_write caravan_kafka
  PRIVATE caravan_store nlohmann_json::nlohmann_json Parquet::parquet_shared)
add_subdirectory(intake)
