#include "files/write/text.h"

#include <arrow/buffer.h>
#include <arrow/buffer_builder.h>
#include <arrow/io/compressed.h>
#include <arrow/util/compression.h>

#include <vector>

#include "core/error.h"

namespace caravan::files {
namespace {

/// Enough that starting the compressor afresh for each piece costs little.
constexpr int64_t kPieceBytes = 512 << 10;

class TextEncoder final : public Encoder {
 public:
  TextEncoder(const TextEncoding& encoding, Compression compression)
      : encoding_(encoding),
        is_plain_(compression.codec == arrow::Compression::UNCOMPRESSED),
        compressor_(compression) {}

  void Add(const Batch& batch) override {
    cells_.resize(batch.columns.size());
    encoding_.Render(batch, cells_, text_);
    for (pg::Cells& cells : cells_) cells.Clear();
    rows_ += batch.rows;
  }

  [[nodiscard]] bool full() const override { return text_.length() >= kPieceBytes; }

  Piece Cut() override {
    const std::string_view text(text_.data_as<char>(), text_.length());
    const auto bytes =
        is_plain_ ? Unwrap(text_.Finish()) : arrow::Buffer::FromString(compressor_.Compress(text));
    text_.Rewind(0);
    return {.rows = std::exchange(rows_, 0), .bytes = bytes->size(), .buffers = {bytes}};
  }

 private:
  const TextEncoding& encoding_;
  bool is_plain_;
  Compressor compressor_;
  std::vector<pg::Cells> cells_;
  arrow::BufferBuilder text_;
  int64_t rows_ = 0;
};

class TextFramer final : public Framer {
 public:
  TextFramer(std::string header, Compression compression)
      : header_(std::move(header)), compression_(compression) {}

  arrow::BufferVector Begin() override {
    return header_.empty() ? arrow::BufferVector() : Wrap(header_);
  }
  arrow::BufferVector Add(const Piece& piece) override {
    has_rows_ = true;
    return piece.buffers;
  }
  /// A file of no bytes would be neither gzip nor zstd.
  arrow::BufferVector End() override {
    return header_.empty() && !has_rows_ ? Wrap("") : arrow::BufferVector();
  }

 private:
  [[nodiscard]] arrow::BufferVector Wrap(const std::string& text) const {
    return {arrow::Buffer::FromString(Compressor(compression_).Compress(text))};
  }

  std::string header_;
  Compression compression_;
  bool has_rows_ = false;
};

}  // namespace

std::unique_ptr<Encoder> TextEncoding::MakeEncoder(int64_t /*memory*/) const {
  return std::make_unique<TextEncoder>(*this, compression_);
}

std::unique_ptr<Framer> TextEncoding::MakeFramer() const {
  return std::make_unique<TextFramer>(header(), compression_);
}

std::string TextEncoding::ReadStart(const std::shared_ptr<arrow::io::RandomAccessFile>& file,
                                    int64_t size) const {
  const auto codec = compression_.MakeCodec();
  std::shared_ptr<arrow::io::InputStream> text = file;
  if (codec) text = Unwrap(arrow::io::CompressedInputStream::Make(codec.get(), file));
  return Unwrap(text->Read(size))->ToString();
}

}  // namespace caravan::files
