caravan_library(files_write
  PUBLIC caravan_files
  PRIVATE caravan_storage Parquet::parquet_shared nlohmann_json::nlohmann_json zstd::libzstd_shared)
