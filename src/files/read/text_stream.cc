#include "files/read/text_stream.h"

#include <arrow/buffer.h>
#include <arrow/io/compressed.h>
#include <arrow/util/compression.h>
#include <fmt/format.h>
#include <iconv.h>
#include <simdjson.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "core/error.h"

namespace caravan::files {
namespace {

using Stream = std::shared_ptr<arrow::io::InputStream>;

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
// Parsing a chunk takes a few times its size, and all of that should stay in the cache.
constexpr size_t kChunkBytes = kBatchBytes / 2;

Stream Unpack(Stream packed, Wrapping wrapping, const std::string& label) {
  if (wrapping == Wrapping::kNone) return packed;
  const std::shared_ptr codec = Unwrap(arrow::util::Codec::Create(
      wrapping == Wrapping::kGzip ? arrow::Compression::GZIP : arrow::Compression::ZSTD));
  const auto stream = Unwrap(arrow::io::CompressedInputStream::Make(codec.get(), packed));
  return storage::StreamOf([codec, stream, packed, label](char* out, int64_t size) {
    const std::string context = label + " is damaged or cut short";
    const int64_t got = Unwrap(stream->Read(size, out), context);
    if (got == 0 && Unwrap(packed->Tell()) == 0) throw Error(context + ": it has no bytes at all");
    return got;
  });
}

class Transcoder {
 public:
  Transcoder(Stream input, std::string encoding, std::string label)
      : input_(std::move(input)),
        encoding_(std::move(encoding)),
        label_(std::move(label)),
        converter_(iconv_open("UTF-8", encoding_.c_str())) {
    if (reinterpret_cast<intptr_t>(converter_) == -1) {
      throw Error(ErrorKind::kUsage, fmt::format("there is no encoding {}", Excerpt(encoding_)),
                  "use a name that iconv knows, such as windows-1252, latin1 or utf-16");
    }
  }
  Transcoder(const Transcoder&) = delete;
  Transcoder& operator=(const Transcoder&) = delete;
  ~Transcoder() { iconv_close(converter_); }

  int64_t Read(char* out, int64_t size) {
    while (unread_.empty() && !ended_) Convert();
    const size_t copied = unread_.copy(out, size);
    unread_.remove_prefix(copied);
    return static_cast<int64_t>(copied);
  }

 private:
  void Convert() {
    const auto more = Unwrap(input_->Read(kChunkBytes), label_);
    ended_ = more->size() == 0;
    encoded_ += std::string_view(*more);
    decoded_.resize(encoded_.size() * 4 + 16);
    char* from = encoded_.data();
    char* to = decoded_.data();
    size_t left = encoded_.size();
    size_t room = decoded_.size();
    const bool stuck = iconv(converter_, &from, &left, &to, &room) == static_cast<size_t>(-1);
    const bool invalid = stuck && (errno == EILSEQ || ended_);
    if (ended_) iconv(converter_, nullptr, nullptr, &to, &room);
    unread_ = {decoded_.data(), to};
    line_ += CountLineBreaks(unread_) - (after_return_ && unread_.starts_with('\n') ? 1 : 0);
    after_return_ = unread_.ends_with('\r');
    if (invalid) {
      throw Error(fmt::format("{}, line {}: the text is not valid {}", label_, line_, encoding_),
                  "give the file's own encoding with --encoding");
    }
    encoded_.erase(0, encoded_.size() - left);
  }

  Stream input_;
  std::string encoding_;
  std::string label_;
  iconv_t converter_;
  std::string encoded_;
  std::string decoded_;
  std::string_view unread_;
  int64_t line_ = 1;
  bool after_return_ = false;
  bool ended_ = false;
};

}  // namespace

int64_t CountLineBreaks(std::string_view text) {
  constexpr size_t kNone = std::string_view::npos;
  int64_t breaks = 0;
  for (size_t at = text.find('\n'); at != kNone; at = text.find('\n', at + 1)) ++breaks;
  for (size_t at = text.find('\r'); at != kNone; at = text.find('\r', at + 1)) {
    if (!text.substr(at).starts_with("\r\n")) ++breaks;
  }
  return breaks;
}

size_t WholeLines(std::string_view text) { return text.find_last_of("\r\n") + 1; }

bool IsUtf8(std::string_view text) { return simdjson::validate_utf8(text); }

BadRow NotUtf8(const std::string& place, int64_t line, std::string_view record) {
  BadRow row{
      .place = place,
      .unit = "line",
      .number = line,
      .reason = "the text is not valid UTF-8",
      .hint = "name the file's encoding, as in --encoding windows-1252 or --encoding utf-16"};
  if (line == 1) row.hint += "; or, if it is not plain text, its format, as in --format csv.gz";
  for (const char c : record) {
    const auto byte = static_cast<unsigned char>(c);
    row.record += byte < 0x80 ? std::string(1, c) : fmt::format("\\x{:02x}", byte);
  }
  return row;
}

TextStream::TextStream(const InputFile& file, Reading& reading)
    : label_(file.entry.label()),
      job_(reading.job),
      stored_(storage::OpenStream(file.entry, job_.stop_token())),
      text_(Unpack(stored_, file.kind.wrapping, label_)) {
  if (const std::string& encoding = reading.options.csv.encoding; !encoding.empty()) {
    text_ = storage::StreamOf([transcoder = std::make_shared<Transcoder>(text_, encoding, label_)](
                                  char* out, int64_t size) { return transcoder->Read(out, size); });
  }
  Fill(kSampleBytes);
  had_byte_order_mark_ = pending_.text.starts_with(kByteOrderMark);
  if (had_byte_order_mark_) pending_.text.remove_prefix(kByteOrderMark.size());
}

size_t TextStream::record_limit() const {
  return std::clamp(job_.limits().memory / 2, int64_t{16} << 20, int64_t{1} << 30);
}

void TextStream::Fill(size_t bytes) {
  const size_t kept = pending_.text.size();
  if (ended_ || kept >= bytes) return;
  job_.ThrowIfCancelled();
  constexpr size_t kSpare = 1 + Chunk::kPadding;
  auto& memory = pending_.memory;
  size_t offset = memory ? pending_.text.data() - memory->data_as<char>() : 0;
  if (memory.use_count() != 1 || offset + bytes + kSpare > static_cast<size_t>(memory->size())) {
    // A long record gets all its room at once, which costs nothing until it is filled.
    const size_t room = bytes > kSampleBytes ? record_limit() : bytes;
    std::shared_ptr larger = Unwrap(arrow::AllocateBuffer(static_cast<int64_t>(room + kSpare)));
    pending_.text.copy(larger->mutable_data_as<char>(), kept);
    memory = std::move(larger);
    offset = 0;
  }
  char* const start = memory->mutable_data_as<char>() + offset;
  size_t size =
      kept + Unwrap(text_->Read(static_cast<int64_t>(bytes - kept), start + kept), label_);
  ended_ = size < bytes;
  pending_.text = {start, size};
  if (ended_ && WholeLines(pending_.text) < size && pending_.text != kByteOrderMark) {
    start[size++] = '\n';
  }
  std::memset(start + size, 0, Chunk::kPadding);
  pending_.text = {start, size};
}

Chunk TextStream::Peek(size_t bytes, const Cutter& cut) {
  const size_t limit = record_limit();
  for (;; bytes = std::min(bytes * 2, limit)) {
    Fill(bytes);
    if (ended_ && pending_.text.size() <= bytes) return pending_;
    std::string_view text = pending_.text.substr(0, bytes);
    if (text.ends_with('\r')) text.remove_suffix(1);  // Its LF may follow.
    const size_t whole = cut(text);
    if (whole > 0) return {pending_.memory, text.substr(0, whole), pending_.line};
    if (bytes == limit) {
      throw Error(fmt::format("{}, line {}: the record is longer than the limit of {} MiB", label_,
                              pending_.line, limit >> 20),
                  "look for a quote that is never closed; the limit is half of --memory, up to "
                  "1 GiB");
    }
  }
}

Chunk TextStream::Sample(const Cutter& cut) { return Peek(kSampleBytes, cut); }

void TextStream::Skip(size_t bytes) {
  pending_.line += CountLineBreaks(pending_.text.substr(0, bytes));
  pending_.text.remove_prefix(bytes);
}

std::optional<Slice> TextStream::NextSlice(
    const Cutter& cut, std::function<void(std::span<const Chunk>, const BatchHandler&)> parse) {
  std::vector<Chunk> chunks;
  for (const int64_t end = sliced_ + job_.limits().slice_bytes(sliced_); sliced_ < end;) {
    Chunk chunk = Peek(kChunkBytes, cut);
    if (chunk.text.empty()) break;
    Skip(chunk.text.size());
    sliced_ += std::ssize(chunk.text);
    chunks.push_back(std::move(chunk));
  }
  if (chunks.empty()) return std::nullopt;
  const int64_t position = Unwrap(stored_->Tell(), label_);
  return Slice{position - std::exchange(weighed_, position),
               [chunks = std::move(chunks), parse = std::move(parse)](const BatchHandler& handle) {
                 parse(chunks, handle);
               }};
}

}  // namespace caravan::files
