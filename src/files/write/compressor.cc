#include "files/write/compressor.h"

#include <arrow/buffer.h>
#include <zstd.h>

#include "core/error.h"

namespace caravan::files {

std::unique_ptr<arrow::util::Codec> Compression::MakeCodec() const {
  return Unwrap(arrow::util::Codec::Create(codec, level));
}

Compressor::Compressor(Compression compression)
    : codec_(compression.MakeCodec()),
      zstd_(compression.codec == arrow::Compression::ZSTD ? ZSTD_createCCtx() : nullptr) {}

Compressor::~Compressor() = default;

void Compressor::Free::operator()(ZSTD_CCtx_s* context) const noexcept { ZSTD_freeCCtx(context); }

std::string Compressor::Compress(std::string_view block) {
  if (!codec_) return std::string(block);
  const auto* const input = reinterpret_cast<const uint8_t*>(block.data());
  const int64_t most = codec_->MaxCompressedLen(std::ssize(block), input);
  if (!room_ || room_->size() < most) room_ = Unwrap(arrow::AllocateBuffer(most));
  uint8_t* const output = room_->mutable_data();
  const std::string_view room(*room_);
  if (!zstd_) {
    const int64_t size = Unwrap(codec_->Compress(std::ssize(block), input, most, output));
    return std::string(room.substr(0, size));
  }
  const size_t size = ZSTD_compressCCtx(zstd_.get(), output, room.size(), input, block.size(),
                                        codec_->compression_level());
  if (ZSTD_isError(size) != 0) throw Error(std::string("zstd: ") + ZSTD_getErrorName(size));
  return std::string(room.substr(0, size));
}

}  // namespace caravan::files
