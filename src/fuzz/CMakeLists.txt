caravan_library(fuzz
  PRIVATE caravan_archive_intake caravan_gpfdist caravan_health_digest caravan_health_query
          caravan_replicate_kafka caravan_replicate_postgres caravan_service_api
          nlohmann_json::nlohmann_json)

add_executable(fuzz EXCLUDE_FROM_ALL main.cc)
target_link_libraries(fuzz PRIVATE caravan_fuzz fmt::fmt)
caravan_warnings(fuzz)

# Targets take longer to optimise than to run, and libFuzzer need not explore them.
target_compile_options(caravan_fuzz PRIVATE -O0)

if(CARAVAN_FUZZ)
  # What is compiled again for libFuzzer. The linker takes all else from the release build.
  set(parsers
    archive/facts archive/ledger archive/properties
    archive/intake/column archive/intake/layout archive/intake/shredder archive/intake/survey
    archive/intake/tape archive/intake/values
    core/names core/table
    delta/action_json delta/log delta/schema delta/state delta/statistics
    files/read/csv_tokenizer files/read/dates files/read/numbers
    health/digest/advice health/digest/log_file health/digest/log_time health/digest/logs
    health/digest/shape health/digest/tally health/query/lexer
    http/connection
    pg/array_maker pg/calendar pg/cells pg/codec pg/codec_array pg/codec_numbers pg/codec_numeric
    pg/codec_strings pg/codec_times pg/copy_decoder pg/copy_encoder pg/digits pg/heap_decoder
    pg/render_text pg/type
    replicate/kafka/event replicate/kafka/json replicate/kafka/layout replicate/kafka/position
    replicate/kafka/row_reader replicate/kafka/shapes replicate/kafka/spelling replicate/kafka/values
    replicate/postgres/decoder replicate/postgres/pgoutput
    service/api/gate service/api/parameters
    store/definitions store/documents store/log store/state
    warehouse/greenplum/endpoint/block warehouse/greenplum/endpoint/drain_session
    warehouse/greenplum/endpoint/protocol)
  list(TRANSFORM parsers REPLACE ".+" "../\\0.cc")
  target_sources(fuzz PRIVATE ${parsers})
  target_compile_options(fuzz PRIVATE -fsanitize=fuzzer)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
  target_link_libraries(fuzz PRIVATE Arrow::arrow_shared simdjson::simdjson)
endif()
