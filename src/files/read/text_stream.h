#pragma once

#include <arrow/io/type_fwd.h>
#include <arrow/type_fwd.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/source.h"
#include "files/read/file_reader.h"

namespace caravan::files {

/// Whole records. The text ends with a line break, and kPadding bytes past it may be read.
struct Chunk {
  static constexpr size_t kPadding = 64;

  std::shared_ptr<arrow::Buffer> memory;
  std::string_view text;
  int64_t line = 1;  // Of its first byte.
};

/// How many bytes at the start of some text are whole records.
using Cutter = std::function<size_t(std::string_view)>;

/// LF, CRLF and CR count as one each.
int64_t CountLineBreaks(std::string_view text);
/// The length of `text` up to and with its last line break.
size_t WholeLines(std::string_view text);

bool IsUtf8(std::string_view text);
/// Why a record that is not UTF-8 is refused.
BadRow NotUtf8(const std::string& place, int64_t line, std::string_view record);

/// A text file, unpacked and turned into UTF-8 (unchecked), without its byte-order mark.
class TextStream {
 public:
  /// Dialects and types are told from this much of a file.
  static constexpr size_t kSampleBytes = 2 << 20;

  TextStream(const InputFile& file, Reading& reading);

  [[nodiscard]] bool had_byte_order_mark() const { return had_byte_order_mark_; }

  /// Whether the last byte has been read, if not yet handed out.
  [[nodiscard]] bool has_ended() const { return ended_; }

  /// The first records, which are not consumed. Empty only if the file is.
  Chunk Sample(const Cutter& cut);
  /// Drops the start of the sample.
  void Skip(size_t bytes);

  /// The next records, as a slice that gives them to `parse`.
  std::optional<Slice> NextSlice(
      const Cutter& cut, std::function<void(std::span<const Chunk>, const BatchHandler&)> parse);

 private:
  [[nodiscard]] size_t record_limit() const;
  Chunk Peek(size_t bytes, const Cutter& cut);
  void Fill(size_t bytes);

  std::string label_;
  Job& job_;
  std::shared_ptr<arrow::io::InputStream> stored_;
  std::shared_ptr<arrow::io::InputStream> text_;
  Chunk pending_;  // Read and not yet handed out. It may end inside a record.
  bool ended_ = false;
  bool had_byte_order_mark_ = false;
  int64_t sliced_ = 0;
  int64_t weighed_ = 0;
};

}  // namespace caravan::files
