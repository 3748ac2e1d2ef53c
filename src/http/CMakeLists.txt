caravan_library(http PUBLIC caravan_core PRIVATE OpenSSL::SSL)
