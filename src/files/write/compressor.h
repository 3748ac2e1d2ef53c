#pragma once

#include <arrow/type_fwd.h>
#include <arrow/util/compression.h>

#include <memory>
#include <string>
#include <string_view>

struct ZSTD_CCtx_s;

namespace caravan::files {

struct Compression {
  arrow::Compression::type codec = arrow::Compression::UNCOMPRESSED;
  int level = arrow::util::kUseDefaultCompressionLevel;

  /// Null if there is no compression. A codec is for one thread.
  [[nodiscard]] std::unique_ptr<arrow::util::Codec> MakeCodec() const;
};

/// Compresses many small blocks, each by itself. One for each thread.
class Compressor {
 public:
  explicit Compressor(Compression compression);
  ~Compressor();

  std::string Compress(std::string_view block);

 private:
  struct Free {
    void operator()(ZSTD_CCtx_s* context) const noexcept;
  };

  std::unique_ptr<arrow::util::Codec> codec_;
  /// Arrow makes a new zstd context for each block, which can cost more than compressing it.
  std::unique_ptr<ZSTD_CCtx_s, Free> zstd_;
  std::unique_ptr<arrow::Buffer> room_;  // Not zeroed, so what is never used costs no memory.
};

}  // namespace caravan::files
