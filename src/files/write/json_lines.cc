#include <arrow/buffer_builder.h>
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <vector>

#include "core/error.h"
#include "files/write/text.h"
#include "pg/render.h"

namespace caravan::files {
namespace {

constexpr std::string_view kJsonNull = "null";

class JsonLinesEncoding final : public TextEncoding {
 public:
  JsonLinesEncoding(const Table& table, const Target& target) : TextEncoding(target.compression) {
    for (const Column& column : table.columns) {
      Field field{.name = column.name, .type = pg::Type(column.base_type)};
      pg::AppendJsonString(column.name, field.key);
      field.key += ':';
      // In a JSON column `null` is a value, so a NULL is left out.
      if (field.type.family() != pg::Family::kJson || field.type.is_array()) {
        field.if_null = fmt::format("{}{},", field.key, kJsonNull);
      }
      fields_.push_back(std::move(field));
    }
  }

  [[nodiscard]] std::optional<pg::Conformer::Goal> goal() const override {
    return pg::Conformer::Goal::kBaseType;
  }

  void Render(const Batch& batch, std::span<pg::Cells> cells,
              arrow::BufferBuilder& text) const override {
    size_t most = std::string_view("{}\n").size() * batch.rows;
    for (size_t i = 0; i < cells.size(); ++i) {
      pg::ToJson(*batch.columns[i], fields_[i].type, cells[i]);
      most += (fields_[i].key.size() + kJsonNull.size() + 1) * batch.rows;
      for (const pg::Cell cell : cells[i].span()) most += cell.size();
    }
    Check(text.Reserve(static_cast<int64_t>(most)));
    char* const start = text.mutable_data_as<char>() + text.length();
    char* out = start;
    for (int64_t row = 0; row < batch.rows; ++row) {
      *out++ = '{';
      for (size_t i = 0; i < cells.size(); ++i) {
        const pg::Cell cell = cells[i][row];
        if (pg::IsNull(cell)) {
          out = pg::Append(fields_[i].if_null, out);
          continue;
        }
        out = pg::Append(fields_[i].key, out);
        out = pg::Append(cell, out);
        *out++ = ',';
      }
      if (out[-1] == ',') --out;
      *out++ = '}';
      *out++ = '\n';
    }
    text.UnsafeAdvance(out - start);
  }

  /// Goes by the keys of the first line, if that is of a readable length.
  [[nodiscard]] std::string Mismatch(
      const std::shared_ptr<arrow::io::RandomAccessFile>& file) const override {
    const std::string start = ReadStart(file, 1 << 20);
    auto row = nlohmann::json::parse(start.substr(0, start.find('\n')), nullptr,
                                     /*allow_exceptions=*/false);
    if (!row.is_object()) return {};
    for (const Field& field : fields_) {
      if (row.erase(field.name) == 0 && !field.if_null.empty()) {
        return fmt::format("it has no key {}", Excerpt(field.name));
      }
    }
    return row.empty() ? "" : fmt::format("it also has the key {}", Excerpt(row.begin().key()));
  }

 private:
  struct Field {
    std::string name;
    pg::Type type;
    std::string key;      // With its quotes and colon.
    std::string if_null;  // With its key and comma.
  };

  std::vector<Field> fields_;
};

}  // namespace

std::unique_ptr<Encoding> MakeJsonLinesEncoding(const Table& table, const Target& target) {
  return std::make_unique<JsonLinesEncoding>(table, target);
}

}  // namespace caravan::files
