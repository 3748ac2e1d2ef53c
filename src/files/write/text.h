#pragma once

#include <arrow/buffer_builder.h>

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "files/write/encoding.h"
#include "pg/cells.h"

namespace caravan::files {

/// A format with a line for each row. A compressed piece is a whole gzip member or zstd frame.
class TextEncoding : public Encoding {
 public:
  explicit TextEncoding(Compression compression) : compression_(compression) {}

  [[nodiscard]] std::unique_ptr<Encoder> MakeEncoder(int64_t memory) const final;
  [[nodiscard]] std::unique_ptr<Framer> MakeFramer() const final;

  /// What each file starts with.
  [[nodiscard]] virtual std::string header() const { return {}; }
  /// Adds the batch's lines to `text`. `cells` is scratch space, an empty one for each column.
  virtual void Render(const Batch& batch, std::span<pg::Cells> cells,
                      arrow::BufferBuilder& text) const = 0;

 protected:
  /// Up to `size` bytes from the start of a file, decompressed.
  [[nodiscard]] std::string ReadStart(const std::shared_ptr<arrow::io::RandomAccessFile>& file,
                                      int64_t size) const;

 private:
  Compression compression_;
};

std::unique_ptr<Encoding> MakeCsvEncoding(const Table& table, const Target& target);
std::unique_ptr<Encoding> MakeJsonLinesEncoding(const Table& table, const Target& target);

}  // namespace caravan::files
