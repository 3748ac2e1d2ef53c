find_library(XXHASH xxhash REQUIRED)

caravan_library(store
  PUBLIC caravan_changes caravan_storage
  PRIVATE caravan_files_write nlohmann_json::nlohmann_json Parquet::parquet_shared ${XXHASH})
