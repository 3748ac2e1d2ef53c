caravan_library(pg PUBLIC caravan_core PRIVATE PostgreSQL::PostgreSQL)
