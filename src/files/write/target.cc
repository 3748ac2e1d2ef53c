#include "files/write/target.h"

#include <arrow/util/compression.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "core/error.h"
#include "core/names.h"

namespace caravan::files {
namespace {

using storage::Shape;

struct CodecName {
  std::string_view name;
  arrow::Compression::type codec;
  int usual_level;
  int highest_level;                 // 0 if it has no levels.
  std::optional<Wrapping> wrapping;  // Unset if it cannot wrap a text file.
};

constexpr int kNoLevel = arrow::util::kUseDefaultCompressionLevel;
constexpr auto kCodecs = std::to_array<CodecName>({
    {"zstd", arrow::Compression::ZSTD, 1, 22, Wrapping::kZstd},
    {"gzip", arrow::Compression::GZIP, 6, 9, Wrapping::kGzip},
    {"lz4", arrow::Compression::LZ4, 1, 12, std::nullopt},
    {"snappy", arrow::Compression::SNAPPY, kNoLevel, 0, std::nullopt},
    {"none", arrow::Compression::UNCOMPRESSED, kNoLevel, 0, Wrapping::kNone},
});

[[noreturn]] void Refuse(const std::string& message, std::string hint) {
  throw Error(ErrorKind::kUsage, message, std::move(hint));
}

Shape ChooseShape(const std::string& path, Shape existing, const WriteOptions& options) {
  std::string_view cause;
  if (options.file_size > 0) cause = "--file-size";
  if (!options.partition_by.empty()) cause = "--partition-by";
  if (options.make_sink) cause = "--on-segments";
  if (options.many_tables) cause = "copying several tables";
  if (cause.empty() && existing != Shape::kNothing) return existing;
  if (existing == Shape::kStream) {
    Refuse(fmt::format("{} makes several files, and {} takes only one", cause,
                       path == "-" ? "standard output" : path),
           "name a folder instead");
  }
  if (options.many_tables && existing != Shape::kFolder && FileKind::OfPath(path)) {
    Refuse(fmt::format("several tables cannot go into the one file {}", path),
           "name a folder, or pick one table with --table");
  }
  return cause.empty() && FileKind::OfPath(path) ? Shape::kFile : Shape::kFolder;
}

FileKind ChooseKind(const std::string& path, Shape shape, const WriteOptions& options) {
  const auto named = FileKind::OfPath(path.substr(0, path.find_last_not_of('/') + 1));
  if (!options.kind && !named && shape == Shape::kFile) {
    Refuse(fmt::format("the name {} does not tell the format", path), "give --format");
  }
  const FileKind usual{shape == Shape::kStream ? Format::kCsv : Format::kParquet};
  FileKind kind = options.kind.value_or(named.value_or(usual));
  if (named && kind.wrapping == Wrapping::kNone) kind.wrapping = named->wrapping;
  if (!kind.is_text() && kind.wrapping != Wrapping::kNone) {
    Refuse(fmt::format("there are no {} files: that format is compressed inside", kind.extension()),
           "drop the last ending, and choose the codec with --compression");
  }
  return kind;
}

const CodecName& FindCodec(std::string_view name, FileKind kind) {
  if (name.empty()) {
    const Wrapping wrapping = kind.is_text() ? kind.wrapping : Wrapping::kZstd;
    return *std::ranges::find(kCodecs, std::optional(wrapping), &CodecName::wrapping);
  }
  const auto* const found = std::ranges::find(kCodecs, ToLower(name), &CodecName::name);
  if (found == kCodecs.end()) {
    Refuse(fmt::format("there is no compression {}", Excerpt(name)),
           "use zstd, snappy, gzip, lz4 or none; a level may follow, as in zstd:9");
  }
  return *found;
}

int ParseLevel(std::string_view text, const CodecName& codec) {
  if (codec.highest_level == 0) {
    Refuse(fmt::format("compression {} has no levels", codec.name),
           fmt::format("use --compression {}", codec.name));
  }
  int level = 0;
  const char* const end = std::to_address(text.end());
  if (std::from_chars(std::to_address(text.begin()), end, level).ptr != end || level < 1 ||
      level > codec.highest_level) {
    Refuse(fmt::format("{} has no level {}", codec.name, Excerpt(text)),
           fmt::format("use 1 to {}", codec.highest_level));
  }
  return level;
}

/// For text, this also settles the wrapping.
Compression ChooseCompression(std::string_view text, FileKind& kind) {
  const size_t colon = text.find(':');
  const CodecName& codec = FindCodec(text.substr(0, colon), kind);
  Compression compression{codec.codec, codec.usual_level};
  if (colon != std::string_view::npos) {
    compression.level = ParseLevel(text.substr(colon + 1), codec);
  }

  const std::string refusal =
      fmt::format("{} files cannot have --compression {}", kind.extension(), codec.name);
  if (kind.is_text()) {
    if (!codec.wrapping) Refuse(refusal, "text files take gzip, zstd or none");
    if (kind.wrapping != Wrapping::kNone && kind.wrapping != codec.wrapping) {
      Refuse(refusal, "leave out --compression, or change the ending");
    }
    kind.wrapping = *codec.wrapping;
  } else if (kind.format == Format::kArrow) {
    if (codec.name == "gzip" || codec.name == "snappy") Refuse(refusal, "use zstd, lz4 or none");
    if (codec.name == "lz4") compression.codec = arrow::Compression::LZ4_FRAME;
  }
  return compression;
}

void ChooseDialect(const CsvOptions& csv, Target& target) {
  target.delimiter = csv.delimiter.value_or(target.kind.format == Format::kTsv ? '\t' : ',');
  target.null = csv.null.value_or("");
  target.header = csv.header;
  const std::string reserved = "\"\r\n";
  if (reserved.find(target.delimiter) != std::string::npos) {
    Refuse("--delimiter cannot be a quote or a line break", "use a character such as , ; or |");
  }
  if (target.null.find_first_of(reserved + target.delimiter) != std::string::npos) {
    Refuse("--null cannot hold the delimiter, a quote or a line break", "use a word such as NULL");
  }
}

}  // namespace

Target ChooseTarget(const std::string& path, Shape existing, const WriteOptions& options) {
  if (path.empty()) Refuse("the target's name is empty", "name a file, a folder, or -");
  if (options.mode == Mode::kMerge) {
    Refuse("--mode merge needs a database as its target",
           "files take --mode create, replace or append");
  }
  Target target{.shape = ChooseShape(path, existing, options)};
  target.kind = ChooseKind(path, target.shape, options);
  target.compression = ChooseCompression(options.compression, target.kind);
  const auto named = FileKind::OfPath(path);
  if (target.shape == Shape::kFile && named && named->wrapping != target.kind.wrapping) {
    Refuse(fmt::format("the name {} does not match the compression that was asked for", path),
           fmt::format("call it {}{}", Stem(path), target.kind.extension()));
  }
  if (target.kind.format == Format::kCsv || target.kind.format == Format::kTsv) {
    ChooseDialect(options.csv, target);
  }
  return target;
}

}  // namespace caravan::files
