caravan_library(replicate_kafka
  PUBLIC caravan_replicate caravan_kafka
  PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto simdjson::simdjson)
