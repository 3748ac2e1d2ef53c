"""Caravan beside its peers."""

# Every contender gets this many threads and connections, and writes Parquet with this zstd level.
THREADS = 2
ZSTD_LEVEL = 1
