caravan_library(gpfdist PUBLIC caravan_core PRIVATE OpenSSL::SSL)

target_sources(caravan_gpfdist PRIVATE ../segment_hash.cc)
if(TARGET gpfdist_test)
  target_sources(gpfdist_test PRIVATE ../segment_hash_test.cc)
endif()
