#pragma once

// What each segment runs for --on-segments, on one thread. `word` is from the copy's command.

#include <string>

namespace caravan::copy {

/// Writes the COPY text on standard input to Parquet files in the job's drop folder.
void WriteOnSegment(const std::string& word, int segment);

/// The same, as the files of a store, with a list of them.
void StoreOnSegment(const std::string& word, int segment);

/// Writes this segment's share of the job's Parquet files to standard output as COPY text.
void ReadOnSegment(const std::string& word, int segment, int segments);

}  // namespace caravan::copy
