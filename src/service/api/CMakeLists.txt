caravan_library(service_api
  PUBLIC caravan_service caravan_storage
  PRIVATE caravan_http caravan_service_web nlohmann_json::nlohmann_json OpenSSL::Crypto
          prometheus-cpp::core)
