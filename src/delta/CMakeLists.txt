caravan_library(delta
  PUBLIC caravan_storage
  PRIVATE nlohmann_json::nlohmann_json Parquet::parquet_shared)
