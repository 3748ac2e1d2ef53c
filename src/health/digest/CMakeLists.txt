caravan_library(health_digest
  PUBLIC caravan_health_document
  PRIVATE caravan_files_read caravan_health_query simdjson::simdjson)

# Every byte of a log passes through the lexer, a token at a time.
target_compile_options(caravan_health_digest PRIVATE $<$<CONFIG:Release>:-O3>)
