caravan_library(gpfdist PUBLIC caravan_core caravan_http PRIVATE OpenSSL::SSL)
