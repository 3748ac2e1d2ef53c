#include "files/format.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/error.h"
#include "core/names.h"

namespace caravan::files {
namespace {

template <typename T>
struct Ending {
  std::string_view text;
  T meaning;
};

// The first ending of each meaning is the one that Caravan writes.
constexpr auto kFormats = std::to_array<Ending<Format>>({
    {".parquet", Format::kParquet},
    {".parq", Format::kParquet},
    {".pq", Format::kParquet},
    {".csv", Format::kCsv},
    {".txt", Format::kCsv},
    {".tsv", Format::kTsv},
    {".tab", Format::kTsv},
    {".jsonl", Format::kJsonLines},
    {".ndjson", Format::kJsonLines},
    {".json", Format::kJsonLines},
    {".arrow", Format::kArrow},
    {".arrows", Format::kArrow},
    {".feather", Format::kArrow},
    {".ipc", Format::kArrow},
});
constexpr auto kWrappings = std::to_array<Ending<Wrapping>>({
    {".gz", Wrapping::kGzip},
    {".gzip", Wrapping::kGzip},
    {".zst", Wrapping::kZstd},
    {".zstd", Wrapping::kZstd},
    {"", Wrapping::kNone},
});

template <typename T, size_t N>
std::optional<T> TakeEnding(std::string_view& path, const std::array<Ending<T>, N>& endings) {
  const std::string lower = ToLower(path);
  for (const auto& [text, meaning] : endings) {
    if (!lower.ends_with(text)) continue;
    path.remove_suffix(text.size());
    return meaning;
  }
  return std::nullopt;
}

}  // namespace

std::optional<FileKind> FileKind::OfPath(std::string_view path) {
  const Wrapping wrapping = TakeEnding(path, kWrappings).value_or(Wrapping::kNone);
  const auto format = TakeEnding(path, kFormats);
  if (!format) return std::nullopt;
  return FileKind{*format, wrapping};
}

FileKind FileKind::Named(std::string_view name) {
  if (const auto kind = OfPath(fmt::format(".{}", name))) return *kind;
  throw Error(ErrorKind::kUsage, fmt::format("there is no format {}", Excerpt(name)),
              "use parquet, csv, tsv, jsonl or arrow; text formats may end in .gz or .zst");
}

std::string FileKind::extension() const {
  return fmt::format("{}{}", std::ranges::find(kFormats, format, &Ending<Format>::meaning)->text,
                     std::ranges::find(kWrappings, wrapping, &Ending<Wrapping>::meaning)->text);
}

std::string Stem(std::string_view path) {
  while (path.ends_with('/')) path.remove_suffix(1);
  path.remove_prefix(path.rfind('/') + 1);
  TakeEnding(path, kWrappings);
  TakeEnding(path, kFormats);
  return std::string(path);
}

}  // namespace caravan::files
