#include "files/read/typed_arrays.h"

#include <arrow/array.h>
#include <arrow/array/concatenate.h>
#include <arrow/buffer.h>
#include <arrow/compute/api_vector.h>
#include <arrow/compute/cast.h>
#include <arrow/extension_type.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>
#include <arrow/util/base64.h>
#include <arrow/util/key_value_metadata.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "core/error.h"
#include "files/arrow_schema.h"
#include "files/read/text_stream.h"
#include "pg/render.h"

namespace caravan::files {
namespace {

using arrow::Type;
using TypePtr = std::shared_ptr<arrow::DataType>;

std::string ExtensionName(const arrow::DataType& type) {
  if (type.id() != Type::EXTENSION) return {};
  return static_cast<const arrow::ExtensionType&>(type).extension_name();
}

TypePtr PlainType(const TypePtr& type, const std::string& place, int depth = 0) {
  if (depth > kMaxNesting) {
    throw Error(fmt::format("{} is nested deeper than the limit of {}", place, kMaxNesting));
  }
  arrow::FieldVector fields;
  for (const auto& field : type->fields()) {
    fields.push_back(field->WithType(PlainType(field->type(), place, depth + 1)));
  }
  switch (type->id()) {
    case Type::DICTIONARY:
      return PlainType(static_cast<const arrow::DictionaryType&>(*type).value_type(), place, depth);
    case Type::EXTENSION:
      if (ExtensionName(*type) == "arrow.uuid") return arrow::utf8();
      if (ExtensionName(*type) == "arrow.bool8") return arrow::boolean();
      return PlainType(static_cast<const arrow::ExtensionType&>(*type).storage_type(), place,
                       depth);
    case Type::LARGE_STRING:
    case Type::STRING_VIEW:
      return arrow::utf8();
    case Type::LARGE_BINARY:
    case Type::BINARY_VIEW:
      return arrow::binary();
    case Type::LIST:
    case Type::LARGE_LIST:
    case Type::FIXED_SIZE_LIST:
    case Type::LIST_VIEW:
    case Type::LARGE_LIST_VIEW:
      return arrow::list(fields[0]);
    case Type::MAP:
      return std::make_shared<arrow::MapType>(fields[0]);
    case Type::STRUCT:
      return arrow::struct_(fields);
    case Type::RUN_END_ENCODED:
    case Type::SPARSE_UNION:
    case Type::DENSE_UNION:
      throw Error(fmt::format("{} has a column of type {}, which Caravan cannot read", place,
                              type->ToString()));
    default:
      return type;
  }
}

std::shared_ptr<arrow::Array> UuidsAsText(const arrow::FixedSizeBinaryArray& uuids) {
  pg::Cells cells;
  for (const auto bytes : uuids) {
    if (!bytes) {
      cells.Add(pg::kNull);
      continue;
    }
    char* out = cells.Reserve(36);
    for (size_t i = 0; i < bytes->size(); ++i) {
      if (i == 4 || i == 6 || i == 8 || i == 10) *out++ = '-';
      out = fmt::format_to(out, "{:02x}", static_cast<unsigned char>((*bytes)[i]));
    }
    cells.Commit(out);
  }
  return pg::TextArray(cells.span());
}

bool IsAscii(const arrow::StringArray& strings) {
  const auto bytes = strings.length() == 0 ? 0 : strings.total_values_length();
  const uint8_t* data = bytes == 0 ? nullptr : strings.raw_data() + strings.value_offset(0);
  uint64_t seen = 0;
  int at = 0;
  for (uint64_t word = 0; at + 8 <= bytes; at += 8, seen |= word) std::memcpy(&word, data + at, 8);
  for (; at < bytes; ++at) seen |= data[at];
  return (seen & 0x8080808080808080) == 0;
}

}  // namespace

Table DescribeSchema(const arrow::Schema& schema, const std::string& place) {
  if (schema.num_fields() == 0) throw Error(fmt::format("{} has no columns", place));
  CheckColumnNames(schema.field_names(), place);
  arrow::FieldVector fields;
  for (const auto& field : schema.fields()) {
    fields.push_back(field->WithType(PlainType(field->type(), place)));
  }
  Table table = FromArrowSchema(arrow::Schema(fields, schema.metadata()));
  for (int i = 0; i < schema.num_fields(); ++i) {
    Column& column = table.columns[i];
    const std::string extension = ExtensionName(*schema.field(i)->type());
    if (column.type != "text") continue;
    if (extension == "arrow.uuid") column.type = column.base_type = "uuid";
    if (extension == "arrow.json") column.type = column.base_type = "jsonb";
  }
  return table;
}

std::optional<Table> DescribePartitioned(const arrow::Schema& schema, const std::string& place) {
  if (!schema.metadata()) return std::nullopt;
  const auto encoded = schema.metadata()->Get(kPartitionSchema);
  if (!encoded.ok()) return std::nullopt;
  const std::string context = place + " has damaged metadata";
  arrow::io::BufferReader bytes(
      arrow::Buffer::FromString(Unwrap(arrow::util::base64_decode(*encoded), context)));
  arrow::ipc::DictionaryMemo dictionaries;
  return DescribeSchema(*Unwrap(arrow::ipc::ReadSchema(&bytes, &dictionaries), context), place);
}

std::shared_ptr<arrow::Array> MakePlain(std::shared_ptr<arrow::Array> array,
                                        const std::string& place) {
  const TypePtr plain = PlainType(array->type(), place);
  if (plain->Equals(*array->type())) return array;
  auto* pool = arrow::default_memory_pool();
  switch (array->type_id()) {
    case Type::DICTIONARY: {
      const auto& coded = static_cast<const arrow::DictionaryArray&>(*array);
      return Unwrap(arrow::compute::Take(*MakePlain(coded.dictionary(), place), *coded.indices()),
                    place);
    }
    case Type::EXTENSION: {
      const auto storage = static_cast<const arrow::ExtensionArray&>(*array).storage();
      if (ExtensionName(*array->type()) == "arrow.uuid") {
        return UuidsAsText(static_cast<const arrow::FixedSizeBinaryArray&>(*storage));
      }
      array = MakePlain(storage, place);
      break;
    }
    case Type::LIST_VIEW:
      return MakePlain(Unwrap(arrow::ListArray::FromListView(
                           static_cast<const arrow::ListViewArray&>(*array), pool)),
                       place);
    case Type::LARGE_LIST_VIEW:
      return MakePlain(Unwrap(arrow::LargeListArray::FromListView(
                           static_cast<const arrow::LargeListViewArray&>(*array), pool)),
                       place);
    default:
      if (array->num_fields() == 0) break;
      // Children first, since a cast knows nothing of UUIDs. A copy drops what a slice hides.
      auto data = Unwrap(arrow::Concatenate({array}), place)->data()->Copy();
      arrow::FieldVector fields = array->type()->fields();
      for (size_t i = 0; i < fields.size(); ++i) {
        data->child_data[i] = MakePlain(arrow::MakeArray(data->child_data[i]), place)->data();
        fields[i] = fields[i]->WithType(data->child_data[i]->type);
      }
      if (array->type_id() == Type::LARGE_LIST) {
        data->type = arrow::large_list(fields[0]);
      } else if (array->type_id() == Type::FIXED_SIZE_LIST) {
        const auto& type = static_cast<const arrow::FixedSizeListType&>(*array->type());
        data->type = arrow::fixed_size_list(fields[0], type.list_size());
      } else {
        data->type = plain;
      }
      array = arrow::MakeArray(data);
  }
  auto options = arrow::compute::CastOptions::Safe();
  options.allow_invalid_utf8 = true;  // HandOverChecked() says where it is.
  return Unwrap(arrow::compute::Cast(*array, plain, options), place);
}

void HandOverChecked(const Batch& batch, const ReadPlan& plan, Reading& reading,
                     const BatchHandler& handle) {
  std::map<int64_t, BadRow> bad;
  for (size_t i = 0; i < batch.columns.size(); ++i) {
    const arrow::Array& array = *batch.columns[i];
    const std::string& name = plan.stored.columns[plan.wanted[i]].name;
    if (array.num_fields() > 0) {
      Check(array.ValidateFull(), fmt::format("{}, column {}", batch.origin.place, Excerpt(name)));
    }
    if (array.type_id() != Type::STRING) continue;
    const auto& strings = static_cast<const arrow::StringArray&>(array);
    if (IsAscii(strings) || strings.ValidateUTF8().ok()) continue;
    for (int64_t row = 0; row < batch.rows; ++row) {
      if (strings.IsNull(row) || IsUtf8(strings.GetView(row))) continue;
      BadRow fault = NotUtf8(batch.origin.place, batch.origin.Number(row), strings.GetView(row));
      fault.unit = batch.origin.unit;
      fault.column = name;
      fault.hint.clear();
      bad.emplace(row, std::move(fault));
    }
  }
  reading.HandOver(batch, bad, handle);
}

std::shared_ptr<arrow::Array> AsText(const arrow::Array& array) {
  pg::Cells cells;
  pg::ToText(array, cells);
  return pg::TextArray(cells.span());
}

}  // namespace caravan::files
