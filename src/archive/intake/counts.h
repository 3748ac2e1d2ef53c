#pragma once

#include <cstdint>

namespace caravan::archive::intake {

/// What has passed through.
struct Counts {
  int64_t messages = 0;
  int64_t rows = 0;       // The messages that were kept.
  int64_t unparsed = 0;   // Rows that should have been JSON, and are in `_raw`.
  int64_t with_rest = 0;  // Rows that have something in `_rest`.
  int64_t files = 0;
  int64_t bytes = 0;  // Of the files.

  Counts& operator+=(const Counts& more) {
    messages += more.messages;
    rows += more.rows;
    unparsed += more.unparsed;
    with_rest += more.with_rest;
    files += more.files;
    bytes += more.bytes;
    return *this;
  }
};

}  // namespace caravan::archive::intake
