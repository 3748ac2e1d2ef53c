#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "archive/intake/counts.h"
#include "archive/intake/record.h"
#include "archive/intake/survey.h"

namespace caravan::archive::intake {

struct Shredding {
  std::string topic;
  bool raw = false;        // Values go to `_raw` unread.
  int64_t file_bytes = 0;  // How much of Arrow's memory the rows of one file may take.
};

/// Turns records into columns, with each value either exact in its column or, as it was written,
/// in `_rest`. Calls `emit` with the batches of each file, which have one schema.
Counts Shred(std::span<const Record> records, const Shredding& how, Surveyor& surveyor,
             const std::function<void(const arrow::RecordBatchVector&)>& emit);

}  // namespace caravan::archive::intake
