caravan_library(service_config
  PUBLIC caravan_archive_intake caravan_doctor caravan_guard caravan_replicate_kafka
         caravan_replicate_postgres caravan_service
  PRIVATE tomlplusplus::tomlplusplus)
