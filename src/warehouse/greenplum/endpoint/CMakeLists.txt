caravan_library(gpfdist PUBLIC caravan_core PRIVATE OpenSSL::SSL)
