#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <optional>
#include <string>

#include "archive/fresh_file.h"
#include "core/clock.h"

namespace caravan::archive {

/// Stands for a set of messages, in any order. A lost or doubled one changes it.
struct Tally {
  int64_t rows = 0;
  int64_t digest = 0;  // The sum of a hash of each partition and offset, in 62 bits.

  static Tally Of(const arrow::RecordBatch& rows);
  Tally& operator+=(const Tally& more);
  bool operator==(const Tally&) const = default;
};

/// In a file's footer: the inputs of its plan that it lacks, since they were damaged.
inline constexpr const char* kLeftOutKey = "caravan.left_out";

/// A part of a file.
struct Place {
  int64_t offset = 0;
  int64_t length = 0;
};

/// What the log says of a data file besides Delta's own members. It is in Add::tags, and so in
/// every checkpoint.
struct Facts {
  Day day;
  Tally tally;
  std::string checksum;
  int64_t plain_bytes = 0;  // Its values, in memory.
  int columns = 0;
  Time waiting_since;  // When its oldest row was archived.
  Time newest;         // When its newest message reached Kafka.
  int merges = 0;      // How often its rows have been merged into a larger fresh file.
  Place guide;         // See guide.h. Empty if it has none.
  /// If it is set, the file is an input of the one plan to write this path.
  std::string output;
  Time planned;

  /// nullopt for a file that another program added.
  static std::optional<Facts> Of(const delta::Add& file);
  void WriteTo(delta::Add& file) const;

  /// Its values in memory, with NULLs up to so many columns.
  [[nodiscard]] int64_t PaddedBytes(int width) const;
  /// Counts these rows in.
  void Include(const arrow::RecordBatch& rows);
};

/// The size of the first `rows` rows, in memory. The columns are flat.
int64_t PlainBytes(const arrow::RecordBatch& batch, int64_t rows);
/// Cuts a batch that has rows into pieces of about `bytes`, and at least one row.
arrow::RecordBatchVector CutBySize(const arrow::RecordBatch& batch, int64_t bytes);

}  // namespace caravan::archive
