#pragma once

#include <arrow/io/type_fwd.h>
#include <arrow/type_fwd.h>

#include <any>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "core/batch.h"
#include "core/table.h"
#include "files/write/target.h"
#include "pg/conformer.h"

namespace caravan::files {

/// Some rows, encoded and compressed, that may go anywhere in any file of their table: lines of
/// text, a record batch or a row group. This is what lets threads work on one file side by side.
struct Piece {
  int64_t rows = 0;
  int64_t bytes = 0;
  arrow::BufferVector buffers;
  std::any layout;  // What else the format's Framer must know.
};

/// Turns one thread's batches into pieces.
class Encoder {
 public:
  virtual ~Encoder() = default;

  /// `batch` has rows, and has been conformed to Encoding::goal().
  virtual void Add(const Batch& batch) = 0;
  /// Whether the piece is as large as it should get.
  [[nodiscard]] virtual bool full() const = 0;
  /// The rows added since the last call, of which there must be some.
  virtual Piece Cut() = 0;
};

/// Makes one file of pieces. Each call returns the file's next bytes.
class Framer {
 public:
  virtual ~Framer() = default;

  virtual arrow::BufferVector Begin() = 0;
  virtual arrow::BufferVector Add(const Piece& piece) = 0;
  virtual arrow::BufferVector End() = 0;
};

/// One table in one file format. Does no I/O, is safe to share between threads, and must outlive
/// what it makes.
class Encoding {
 public:
  virtual ~Encoding() = default;

  /// What batches must be conformed to, if anything.
  [[nodiscard]] virtual std::optional<pg::Conformer::Goal> goal() const = 0;
  /// `memory` is how many bytes the encoder may hold.
  [[nodiscard]] virtual std::unique_ptr<Encoder> MakeEncoder(int64_t memory) const = 0;
  [[nodiscard]] virtual std::unique_ptr<Framer> MakeFramer() const = 0;

  /// How the columns of an existing file differ from those that are written; empty if they agree.
  [[nodiscard]] virtual std::string Mismatch(
      const std::shared_ptr<arrow::io::RandomAccessFile>& file) const = 0;
};

/// Throws if the format cannot hold `table`. If the files are Hive partitions, `table` lacks the
/// partition columns and `whole` has them.
std::unique_ptr<Encoding> MakeEncoding(const Table& table, const Target& target,
                                       const Table* whole = nullptr);

}  // namespace caravan::files
