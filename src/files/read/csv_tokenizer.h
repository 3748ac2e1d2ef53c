#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "files/read/text_stream.h"
#include "pg/cells.h"

// Arrow's CSV parser takes an unclosed quote or text after a closing one without a word, which
// merges rows, and it does not count lines. Hence this one.
namespace caravan::files {

struct Dialect {
  static constexpr char kNoQuote = '\xff';  // It is never in UTF-8.

  char delimiter = ',';
  char quote = '"';
  char escape = '"';    // What precedes a quote inside quotes.
  bool padded = false;  // Spaces round a field are layout.
  std::string null;     // The unquoted text that means NULL.
};

/// How many bytes at the start of `text` are whole records.
size_t WholeRecords(std::string_view text, const Dialect& dialect);

struct Record {
  enum class Fault : std::uint8_t { kNone, kTextAfterQuote, kUnclosedQuote };

  std::span<const pg::Cell> fields;  // Until the next record is read.
  size_t width = 0;                  // How many it has; those past the limit are not in `fields`.
  std::string_view text;             // Without its line break.
  int64_t line = 0;
  Fault fault = Fault::kNone;

  [[nodiscard]] bool is_blank() const;
};

/// Splits a chunk into records. A quote is special only at the start of a field.
class CsvTokenizer {
 public:
  /// The fields point into `chunk`, or into `unescaped` where they held a quote.
  CsvTokenizer(const Chunk& chunk, const Dialect& dialect, pg::Cells& unescaped);

  bool Next(Record& record);
  /// How many bytes have been read.
  [[nodiscard]] size_t offset() const { return next_ - text_.data(); }

 private:
  /// Reads the field that opens at `quote`, and returns its end. Null if it is never closed.
  const char* ReadQuoted(const char* quote, pg::Cell& field);

  std::string_view text_;
  const Dialect& dialect_;
  pg::Cells& unescaped_;
  std::vector<pg::Cell> fields_;
  const char* next_;
  int64_t line_;
};

}  // namespace caravan::files
