#include "files/write/typed.h"

#include <arrow/array/array_base.h>
#include <arrow/array/concatenate.h>
#include <arrow/buffer.h>
#include <arrow/compute/cast.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include "core/batch.h"
#include "core/error.h"
#include "core/names.h"

namespace caravan::files {
namespace {

constexpr int64_t kArrayOverhead = 512;  // The objects that describe an array.

std::shared_ptr<arrow::Field> Plain(const std::shared_ptr<arrow::Field>& field) {
  const arrow::DataType& type = *field->type();
  arrow::FieldVector children;
  for (const auto& child : type.fields()) children.push_back(Plain(child));
  if (type.id() == arrow::Type::DICTIONARY) {
    return Plain(field->WithType(static_cast<const arrow::DictionaryType&>(type).value_type()));
  }
  if (children == type.fields()) return field;
  switch (type.id()) {
    case arrow::Type::STRUCT:
      return field->WithType(arrow::struct_(children));
    case arrow::Type::MAP:
      return field->WithType(Unwrap(arrow::MapType::Make(children[0])));
    case arrow::Type::LIST:
    case arrow::Type::LARGE_LIST:
    case arrow::Type::FIXED_SIZE_LIST:
      return field->WithType(arrow::list(children[0]));
    default:
      throw Error(fmt::format("column {} has the type {}, which cannot be written",
                              Excerpt(field->name()), type.ToString()),
                  "change it with --cast, or leave it out with --columns");
  }
}

}  // namespace

std::shared_ptr<arrow::Schema> WithoutDictionaries(const arrow::Schema& schema) {
  arrow::FieldVector fields;
  for (const auto& field : schema.fields()) fields.push_back(Plain(field));
  return arrow::schema(std::move(fields), schema.metadata());
}

std::string SchemaMismatch(const arrow::Schema& existing, const arrow::Schema& written) {
  if (existing.field_names() != written.field_names()) {
    return fmt::format("it has the columns {}, not {}", QuoteNames(existing.field_names()),
                       QuoteNames(written.field_names()));
  }
  for (int i = 0; i < existing.num_fields(); ++i) {
    const arrow::DataType& old_type = *existing.field(i)->type();
    const arrow::DataType& new_type = *written.field(i)->type();
    if (old_type.Equals(new_type)) continue;
    return fmt::format("its column {} is {}, not {}", Excerpt(existing.field(i)->name()),
                       old_type.ToString(), new_type.ToString());
  }
  return {};
}

std::shared_ptr<arrow::Array> AsType(const std::shared_ptr<arrow::Array>& array,
                                     const std::shared_ptr<arrow::DataType>& type) {
  return array->type()->Equals(type) ? array : Unwrap(arrow::compute::Cast(*array, type));
}

void BatchJoiner::Add(std::span<const std::shared_ptr<arrow::Array>> columns) {
  columns_.resize(columns.size());
  for (size_t i = 0; i < columns.size(); ++i) {
    columns_[i].push_back(AsType(columns[i], schema_->fields()[i]->type()));
    // Of a slice, only its own rows count.
    bytes_ += Batch{.columns = {columns_[i].back()}}.bytes() + kArrayOverhead;
  }
  rows_ += columns[0]->length();
}

std::shared_ptr<arrow::RecordBatch> BatchJoiner::Take() {
  arrow::ArrayVector joined;
  for (arrow::ArrayVector& parts : columns_) {
    joined.push_back(parts.size() == 1 ? parts[0] : Unwrap(arrow::Concatenate(parts)));
    parts.clear();
  }
  bytes_ = 0;
  return arrow::RecordBatch::Make(schema_, std::exchange(rows_, 0), std::move(joined));
}

arrow::Status BufferList::Write(const void* data, int64_t size) {
  return Write(arrow::Buffer::FromString(std::string(static_cast<const char*>(data), size)));
}

arrow::Status BufferList::Write(const std::shared_ptr<arrow::Buffer>& data) {
  position_ += data->size();
  buffers_.push_back(data);
  return arrow::Status::OK();
}

arrow::Result<int64_t> BufferList::Tell() const { return position_; }

arrow::Status BufferList::Close() { return arrow::Status::OK(); }

}  // namespace caravan::files
