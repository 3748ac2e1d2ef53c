caravan_library(cli
  PUBLIC caravan_archive_intake
         caravan_backup
         caravan_copy
         caravan_doctor
         caravan_follow
         caravan_guard
         caravan_health_advise
         caravan_health_bench
         caravan_health_digest
         caravan_health_document
         caravan_rebalance
         caravan_replicate_kafka
         caravan_replicate_postgres
         caravan_service_api
         caravan_service_engine
         caravan_spark
  PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
target_compile_definitions(caravan_cli PRIVATE CLI11_COMPILE CARAVAN_VERSION="${PROJECT_VERSION}")

add_executable(caravan main.cc)
target_link_libraries(caravan PRIVATE caravan_cli)
caravan_warnings(caravan)
install(TARGETS caravan)
