caravan_library(citus PUBLIC caravan_postgres)
