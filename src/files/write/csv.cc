#include <arrow/array/array_base.h>
#include <arrow/buffer_builder.h>
#include <arrow/type_traits.h>
#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "core/error.h"
#include "files/write/text.h"
#include "pg/find_byte.h"
#include "pg/render.h"

namespace caravan::files {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::string_view kEndOfData = "\\.";  // To PostgreSQL's COPY.
constexpr std::string_view kUsualDelimiters = ",;|\t";

char* Quote(std::string_view text, char* out) {
  *out++ = '"';
  for (const char c : text) {
    *out++ = c;
    if (c == '"') *out++ = '"';
  }
  *out++ = '"';
  return out;
}

class CsvEncoding final : public TextEncoding {
 public:
  CsvEncoding(const Table& table, const Target& target)
      : TextEncoding(target.compression),
        delimiter_(target.delimiter),
        null_(target.null),
        has_one_column_(table.columns.size() == 1) {
    if (!target.header) return;
    for (const Column& column : table.columns) {
      std::string cell(MostBytes(column.name), '\0');
      header_.append(cell.data(), Spell(column.name, cell.data())).push_back(delimiter_);
    }
    header_.back() = '\n';
  }

  [[nodiscard]] std::optional<pg::Conformer::Goal> goal() const override { return std::nullopt; }
  [[nodiscard]] std::string header() const override { return header_; }

  void Render(const Batch& batch, std::span<pg::Cells> cells,
              arrow::BufferBuilder& text) const override {
    struct Field {
      const pg::Cell* cells;
      bool bare;
    };
    std::vector<Field> fields;
    size_t most = 0;
    for (size_t i = 0; i < cells.size(); ++i) {
      pg::ToText(*batch.columns[i], cells[i]);
      fields.push_back({cells[i].span().data(), NeverNeedsQuotes(*batch.columns[i])});
      for (const pg::Cell cell : cells[i].span()) most += MostBytes(cell);
    }
    Check(text.Reserve(static_cast<int64_t>(most)));
    char* const start = text.mutable_data_as<char>() + text.length();
    char* out = start;
    for (int64_t row = 0; row < batch.rows; ++row) {
      for (const Field& field : fields) {
        const pg::Cell cell = field.cells[row];
        if (pg::IsNull(cell)) {
          out = pg::Append(null_, out);
        } else {
          out = field.bare ? pg::Append(cell, out) : Spell(cell, out);
        }
        *out++ = delimiter_;
      }
      out[-1] = '\n';
    }
    text.UnsafeAdvance(out - start);
  }

  [[nodiscard]] std::string Mismatch(
      const std::shared_ptr<arrow::io::RandomAccessFile>& file) const override {
    const std::string start = ReadStart(file, std::ssize(header_) + 1024);
    if (start.starts_with(header_)) return {};
    return fmt::format("its header is {}, not {}", Excerpt(start.substr(0, start.find('\n'))),
                       Excerpt(header_.substr(0, header_.size() - 1)));
  }

 private:
  /// With the delimiter after it.
  [[nodiscard]] size_t MostBytes(pg::Cell cell) const { return 2 * cell.size() + null_.size() + 3; }

  [[nodiscard]] bool NeverNeedsQuotes(const arrow::Array& array) const {
    const auto id = array.type_id();
    return null_.empty() && kUsualDelimiters.find(delimiter_) != std::string_view::npos &&
           (arrow::is_numeric(id) || arrow::is_decimal(id) || arrow::is_temporal(id));
  }

  [[nodiscard]] bool HasSpecial(std::string_view text) const {
    const auto is_special = [delimiter = static_cast<uint8_t>(delimiter_)](pg::Bytes16 c) {
      return (c == '"') | (c == '\r') | (c == '\n') | (c == delimiter);
    };
    const auto is_in_text = [text](char c) { return text.find(c) != std::string_view::npos; };
    // With one column, nothing in the file shows a reader which delimiter was meant.
    return pg::FindByte(text, is_special) < text.size() ||
           (has_one_column_ && std::ranges::any_of(kUsualDelimiters, is_in_text));
  }

  char* Spell(std::string_view text, char* out) const {
    const bool quoted = HasSpecial(text) || text.empty() || text == null_ || text == kEndOfData ||
                        text.starts_with(kByteOrderMark);
    return quoted ? Quote(text, out) : pg::Append(text, out);
  }

  char delimiter_;
  std::string null_;
  bool has_one_column_;
  std::string header_;
};

}  // namespace

std::unique_ptr<Encoding> MakeCsvEncoding(const Table& table, const Target& target) {
  return std::make_unique<CsvEncoding>(table, target);
}

}  // namespace caravan::files
