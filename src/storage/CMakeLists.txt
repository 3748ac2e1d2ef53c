caravan_library(storage
  PUBLIC caravan_core
  PRIVATE aws-cpp-sdk-s3 aws-cpp-sdk-core AWS::aws-crt-cpp CURL::libcurl
    Kerberos::gssapi nlohmann_json::nlohmann_json)
file(GLOB remote_sources CONFIGURE_DEPENDS remote/*.cc)
target_sources(caravan_storage PRIVATE ${remote_sources})
