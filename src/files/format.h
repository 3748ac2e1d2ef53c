#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace caravan::files {

enum class Format : std::uint8_t { kParquet, kCsv, kTsv, kJsonLines, kArrow };

/// What wraps a whole text file. Parquet and Arrow compress inside.
enum class Wrapping : std::uint8_t { kNone, kGzip, kZstd };

struct FileKind {
  Format format = Format::kParquet;
  Wrapping wrapping = Wrapping::kNone;

  /// Reads `orders.CSV.gz` from its end, ignoring case. nullopt if the ending is not known.
  static std::optional<FileKind> OfPath(std::string_view path);
  /// Reads the value of --format: `parquet`, `csv.gz`. Throws Error(kUsage).
  static FileKind Named(std::string_view name);

  /// `.csv.gz`
  [[nodiscard]] std::string extension() const;
  [[nodiscard]] bool is_text() const {
    return format != Format::kParquet && format != Format::kArrow;
  }

  bool operator==(const FileKind&) const = default;
};

/// The file's name without its folder and the endings that FileKind knows.
std::string Stem(std::string_view path);

/// How the user says that a CSV or TSV file is, or should be, spelled.
struct CsvOptions {
  std::optional<char> delimiter;
  std::optional<std::string> null;
  bool header = true;
  std::string encoding;     // Reading only.
  std::string date_format;  // Reading only.
};

}  // namespace caravan::files
