#include "files/arrow_schema.h"

#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>

#include <algorithm>

#include "pg/type.h"

namespace caravan::files {
namespace {

constexpr const char* kType = "caravan.type";
constexpr const char* kBaseType = "caravan.base_type";
constexpr const char* kComment = "caravan.comment";
constexpr const char* kPrimaryKey = "caravan.primary_key";
constexpr const char* kTable = "caravan.table";

using Metadata = std::shared_ptr<const arrow::KeyValueMetadata>;

Metadata MakeMetadata(std::initializer_list<std::pair<const char*, std::string>> entries) {
  auto metadata = std::make_shared<arrow::KeyValueMetadata>();
  for (const auto& [key, value] : entries) {
    if (!value.empty()) metadata->Append(key, value);
  }
  return metadata;
}

std::string Get(const Metadata& metadata, const char* key, std::string fallback = {}) {
  return metadata ? metadata->Get(key).ValueOr(std::move(fallback)) : fallback;
}

Column ToColumn(const arrow::Field& field) {
  const pg::Type natural = pg::Type::For(*field.type());
  Column column = natural.MakeColumn(field.name());
  const std::string type = Get(field.metadata(), kType, column.type);
  const pg::Type base(Get(field.metadata(), kBaseType, type));
  // Tools that change a column's type often keep its metadata.
  if (pg::Type::For(*base.arrow_type()).name() == natural.name()) {
    column.type = type;
    column.base_type = base.name();
  }
  column.arrow_type = field.type();
  column.not_null = !field.nullable();
  column.comment = Get(field.metadata(), kComment);
  return column;
}

}  // namespace

std::shared_ptr<arrow::Schema> ToArrowSchema(const Table& table) {
  arrow::FieldVector fields;
  for (const Column& column : table.columns) {
    const std::string base = column.base_type == column.type ? "" : column.base_type;
    fields.push_back(arrow::field(
        column.name, column.arrow_type, !column.not_null,
        MakeMetadata({{kType, column.type}, {kBaseType, base}, {kComment, column.comment}})));
  }
  return arrow::schema(std::move(fields),
                       MakeMetadata({{kTable, table.name.label()},
                                     {kPrimaryKey, QuoteNames(table.primary_key)},
                                     {kComment, table.comment}}));
}

Table FromArrowSchema(const arrow::Schema& schema) {
  Table table{.comment = Get(schema.metadata(), kComment), .ordered = true};
  for (const auto& field : schema.fields()) table.columns.push_back(ToColumn(*field));
  if (const auto name = Get(schema.metadata(), kTable); !name.empty()) {
    table.name = TableName::Parse(name);
  }
  if (const auto key = Get(schema.metadata(), kPrimaryKey); !key.empty()) {
    table.primary_key = ParseNameList(key);
    const auto present = [&](const std::string& name) { return schema.GetFieldIndex(name) >= 0; };
    if (!std::ranges::all_of(table.primary_key, present)) table.primary_key.clear();
  }
  return table;
}

}  // namespace caravan::files
