find_path(CARAVAN_RDKAFKA_HEADERS librdkafka/rdkafka.h REQUIRED)
find_library(CARAVAN_RDKAFKA rdkafka REQUIRED)

caravan_library(kafka PUBLIC caravan_core PRIVATE ${CARAVAN_RDKAFKA})
target_include_directories(caravan_kafka SYSTEM PRIVATE ${CARAVAN_RDKAFKA_HEADERS})
