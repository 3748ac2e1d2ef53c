caravan_library(pg PUBLIC caravan_core PRIVATE PostgreSQL::PostgreSQL)

# The loops over cells gain from more inlining and vectorising than -O2 does.
target_compile_options(caravan_pg PRIVATE $<$<CONFIG:Release>:-O3>)
