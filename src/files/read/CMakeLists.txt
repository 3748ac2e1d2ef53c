# The environment's iconv.h belongs to GNU libiconv, not to the C library.
find_library(CARAVAN_ICONV iconv REQUIRED)

caravan_library(files_read
  PUBLIC caravan_files
  PRIVATE caravan_storage AdbcDriverManager::adbc_driver_manager_shared
          nlohmann_json::nlohmann_json Parquet::parquet_shared simdjson::simdjson ${CARAVAN_ICONV})
