#include "files/read/csv_tokenizer.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <bit>

#include "core/names.h"
#include "core/table.h"

namespace caravan::files {
namespace {

constexpr size_t kNone = std::string_view::npos;
// Room for every column and as many empty ones after them.
constexpr size_t kMaxFields = 2 * kMaxColumns;

bool IsBreak(char c) { return c == '\n' || c == '\r'; }

/// Finds delimiters and line breaks 64 bytes at a time, which spares a mispredicted branch for
/// each field.
class Separators {
 public:
  Separators(const char* from, char delimiter) : delimiter_(delimiter) { Seek(from); }

  void Seek(const char* from) {
    static_assert(Chunk::kPadding >= kBlock);
    block_ = from;
    found_ = 0;
#ifdef __SSE2__
    for (int i = 0; i < kBlock; i += 16) {
      const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i));
      const auto is = [&](char c) { return _mm_cmpeq_epi8(bytes, _mm_set1_epi8(c)); };
      found_ |= static_cast<uint64_t>(_mm_movemask_epi8(is(delimiter_) | is('\n') | is('\r'))) << i;
    }
#else
    for (int i = 0; i < kBlock; ++i) {
      found_ |= static_cast<uint64_t>(from[i] == delimiter_ || IsBreak(from[i])) << i;
    }
#endif
  }

  const char* Next() {
    while (found_ == 0) Seek(block_ + kBlock);
    const char* separator = block_ + std::countr_zero(found_);
    found_ &= found_ - 1;
    return separator;
  }

 private:
  static constexpr int kBlock = 64;
  char delimiter_;
  const char* block_ = nullptr;
  uint64_t found_ = 0;
};

const char* SkipSpaces(const char* at, const Dialect& dialect) {
  while (*at == ' ' && dialect.delimiter != ' ') ++at;
  return at;
}

/// Where the field that opens at `open` closes, or kNone.
size_t ClosingQuote(std::string_view text, size_t open, const Dialect& dialect, bool& has_escapes) {
  for (size_t at = open + 1; (at = text.find(dialect.quote, at)) != kNone; has_escapes = true) {
    if (dialect.escape == dialect.quote) {
      if (at + 1 == text.size() || text[at + 1] != dialect.quote) return at;
      at += 2;
    } else {
      const size_t escapes = at - 1 - text.find_last_not_of(dialect.escape, at - 1);
      if (escapes % 2 == 0) return at;
      ++at;
    }
  }
  return kNone;
}

bool OpensField(std::string_view text, size_t quote, const Dialect& dialect) {
  while (quote > 0 && text[quote - 1] == ' ' && dialect.delimiter != ' ') --quote;
  return quote == 0 || text[quote - 1] == dialect.delimiter || IsBreak(text[quote - 1]);
}

/// As WholeRecords(), for text that ends outside quotes. Slower, since it looks between all fields.
size_t LastBreakOutsideQuotes(std::string_view text, const Dialect& dialect) {
  size_t whole = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    bool has_escapes = false;
    if (IsBreak(text[at])) {
      whole = at + 1;
    } else if (text[at] == dialect.quote && OpensField(text, at, dialect)) {
      at = ClosingQuote(text, at, dialect, has_escapes);
    }
  }
  return whole;
}

}  // namespace

size_t WholeRecords(std::string_view text, const Dialect& dialect) {
  text = text.substr(0, WholeLines(text));
  for (size_t at = 0; (at = text.find(dialect.quote, at)) != kNone; ++at) {
    if (!OpensField(text, at, dialect)) continue;
    bool has_escapes = false;
    const size_t close = ClosingQuote(text, at, dialect, has_escapes);
    if (close == kNone) return LastBreakOutsideQuotes(text.substr(0, at), dialect);
    at = close;
  }
  return text.size();
}

bool Record::is_blank() const { return width == 1 && Trim(text).empty(); }

CsvTokenizer::CsvTokenizer(const Chunk& chunk, const Dialect& dialect, pg::Cells& unescaped)
    : text_(chunk.text),
      dialect_(dialect),
      unescaped_(unescaped),
      fields_(kMaxFields + 1),
      next_(text_.data()),
      line_(chunk.line) {}

const char* CsvTokenizer::ReadQuoted(const char* quote, pg::Cell& field) {
  const size_t open = quote - text_.data();
  bool has_escapes = dialect_.escape != dialect_.quote;
  const size_t close = ClosingQuote(text_, open, dialect_, has_escapes);
  if (close == kNone) return nullptr;
  field = text_.substr(open + 1, close - open - 1);
  Separators breaks(quote, '\n');
  if (breaks.Next() < text_.data() + close) line_ += CountLineBreaks(field);
  if (has_escapes) {
    char* out = unescaped_.Reserve(field.size());
    for (size_t i = 0; i < field.size(); ++i) {
      const bool escapes = field[i] == dialect_.escape && i + 1 < field.size() &&
                           (field[i + 1] == dialect_.quote || field[i + 1] == dialect_.escape);
      if (escapes) ++i;
      *out++ = field[i];
    }
    unescaped_.Commit(out);
    field = unescaped_[unescaped_.size() - 1];
  }
  return text_.data() + close + 1;
}

bool CsvTokenizer::Next(Record& record) {
  const char* const limit = text_.data() + text_.size();
  if (next_ == limit) return false;
  record = {.line = line_};
  const char delimiter = dialect_.delimiter;
  const char quote = dialect_.quote;
  const std::string_view null = dialect_.null;
  pg::Cell* const fields = fields_.data();
  size_t width = 0;
  Separators separators(next_, delimiter);
  const char* end = nullptr;
  for (const char* start = next_;; start = end + 1) {
    pg::Cell& field = fields[std::min(width++, kMaxFields)];
    const char* const first = SkipSpaces(start, dialect_);
    if (*first != quote) {
      end = separators.Next();
      field = {start, end};
      if (dialect_.padded) field = Trim(field).empty() ? field.substr(0, 0) : Trim(field);
      if (field == null) field = pg::kNull;
    } else if (const char* closed = ReadQuoted(first, field)) {
      separators.Seek(closed);
      end = separators.Next();
      if (SkipSpaces(closed, dialect_) != end) record.fault = Record::Fault::kTextAfterQuote;
    } else {
      record.fault = Record::Fault::kUnclosedQuote;
      field = pg::kNull;
      end = limit - 1;
    }
    if (*end != delimiter) break;
  }
  record.fields = {fields, std::min(width, kMaxFields)};
  record.width = width;
  record.text = {next_, end};
  next_ = end + (*end == '\r' && end + 1 < limit && end[1] == '\n' ? 2 : 1);
  ++line_;
  return true;
}

}  // namespace caravan::files
