#include "delta/checkpoint.h"

#include <arrow/array.h>
#include <arrow/builder.h>
#include <arrow/io/memory.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/writer.h>

#include <nlohmann/json.hpp>

#include "delta/action_json.h"

namespace caravan::delta {
namespace {

using arrow::Type;
using nlohmann::json;

constexpr int64_t kBatchRows = 1024;

std::shared_ptr<arrow::DataType> RowType() {
  const auto& text = arrow::utf8();
  const auto& number = arrow::int64();
  const auto& flag = arrow::boolean();
  const auto strings = arrow::map(text, text);
  using arrow::struct_;
  return struct_(
      {{"txn", struct_({{"appId", text}, {"version", number}, {"lastUpdated", number}})},
       {"add", struct_({{"path", text},
                        {"partitionValues", strings},
                        {"size", number},
                        {"modificationTime", number},
                        {"dataChange", flag},
                        {"stats", text},
                        {"tags", strings}})},
       {"remove", struct_({{"path", text},
                           {"deletionTimestamp", number},
                           {"dataChange", flag},
                           {"extendedFileMetadata", flag},
                           {"partitionValues", strings},
                           {"size", number}})},
       {"metaData", struct_({{"id", text},
                             {"name", text},
                             {"description", text},
                             {"format", struct_({{"provider", text}, {"options", strings}})},
                             {"schemaString", text},
                             {"partitionColumns", arrow::list(text)},
                             {"configuration", strings},
                             {"createdTime", number}})},
       {"protocol",
        struct_({{"minReaderVersion", arrow::int32()}, {"minWriterVersion", arrow::int32()}})}});
}

void Append(const json& value, const arrow::DataType& type, arrow::ArrayBuilder& builder) {
  if (value.is_null()) return Check(builder.AppendNull());
  switch (type.id()) {
    case Type::BOOL:
      return Check(static_cast<arrow::BooleanBuilder&>(builder).Append(value.get<bool>()));
    case Type::INT32:
      return Check(static_cast<arrow::Int32Builder&>(builder).Append(value.get<int32_t>()));
    case Type::INT64:
      return Check(static_cast<arrow::Int64Builder&>(builder).Append(value.get<int64_t>()));
    case Type::STRING:
      return Check(
          static_cast<arrow::StringBuilder&>(builder).Append(value.get_ref<const std::string&>()));
    case Type::LIST: {
      auto& list = static_cast<arrow::ListBuilder&>(builder);
      Check(list.Append());
      for (const json& item : value) Append(item, *arrow::utf8(), *list.value_builder());
      return;
    }
    case Type::MAP: {
      auto& map = static_cast<arrow::MapBuilder&>(builder);
      Check(map.Append());
      for (const auto& [key, item] : value.items()) {
        Append(key, *arrow::utf8(), *map.key_builder());
        Append(item, *arrow::utf8(), *map.item_builder());
      }
      return;
    }
    default:
      static const json kNull;
      Check(static_cast<arrow::StructBuilder&>(builder).Append());
      for (int i = 0; i < type.num_fields(); ++i) {
        const auto member = value.find(type.field(i)->name());
        Append(member == value.end() ? kNull : *member, *type.field(i)->type(), *builder.child(i));
      }
  }
}

/// Null also for the types that only members unknown to us have.
json ValueAt(const arrow::Array& array, int64_t row) {
  if (array.IsNull(row)) return nullptr;
  switch (array.type_id()) {
    case Type::BOOL:
      return static_cast<const arrow::BooleanArray&>(array).Value(row);
    case Type::INT32:
      return static_cast<const arrow::Int32Array&>(array).Value(row);
    case Type::INT64:
      return static_cast<const arrow::Int64Array&>(array).Value(row);
    case Type::STRING:
      return static_cast<const arrow::StringArray&>(array).GetString(row);
    case Type::LIST: {
      const auto& list = static_cast<const arrow::ListArray&>(array);
      json items = json::array();
      for (int i = list.value_offset(row); i < list.value_offset(row + 1); ++i)
        items.push_back(ValueAt(*list.values(), i));
      return items;
    }
    case Type::MAP: {
      const auto& map = static_cast<const arrow::MapArray&>(array);
      json items = json::object();
      for (int i = map.value_offset(row); i < map.value_offset(row + 1); ++i) {
        items[ValueAt(*map.keys(), i).get<std::string>()] = ValueAt(*map.items(), i);
      }
      return items;
    }
    case Type::STRUCT: {
      json members = json::object();
      for (int i = 0; i < array.num_fields(); ++i) {
        members[array.type()->field(i)->name()] =
            ValueAt(*static_cast<const arrow::StructArray&>(array).field(i), row);
      }
      return members;
    }
    default:
      return nullptr;
  }
}

State ReadRows(std::string bytes) {
  const auto pages =
      std::make_shared<arrow::io::BufferReader>(arrow::Buffer::FromString(std::move(bytes)));
  parquet::ReaderProperties checked;
  checked.set_page_checksum_verification(true);
  parquet::ArrowReaderProperties batched(/*use_threads=*/false);
  batched.set_pre_buffer(false);
  batched.set_batch_size(kBatchRows);
  const auto file = Unwrap(parquet::arrow::FileReader::Make(
      arrow::default_memory_pool(), parquet::ParquetFileReader::Open(pages, checked), batched));
  const auto batches = Unwrap(file->GetRecordBatchReader());
  State state;
  while (const auto batch = Unwrap(batches->Next())) {
    const auto rows = Unwrap(batch->ToStructArray());
    Commit part;
    for (int64_t row = 0; row < rows->length(); ++row) AddAction(ValueAt(*rows, row), part);
    state.Apply(std::move(part));
  }
  if (state.metadata.id.empty()) throw Error("it has no metadata");
  return state;
}

}  // namespace

int64_t CountActions(const State& state) {
  return 2 + std::ssize(state.txns) + std::ssize(state.files) + std::ssize(state.removed);
}

std::string EncodeCheckpoint(const State& state) {
  const auto type = RowType();
  const auto builder = Unwrap(arrow::MakeBuilder(type));
  const auto bytes = Unwrap(arrow::io::BufferOutputStream::Create());
  parquet::WriterProperties::Builder properties;
  properties.compression(arrow::Compression::ZSTD)->enable_page_checksum()->disable_dictionary();
  const auto writer = Unwrap(parquet::arrow::FileWriter::Open(
      arrow::Schema(type->fields()), arrow::default_memory_pool(), bytes, properties.build()));
  const auto flush = [&] {
    Check(writer->WriteRecordBatch(
        *Unwrap(arrow::RecordBatch::FromStructArray(Unwrap(builder->Finish())))));
  };
  const auto write = [&](const auto& action) {
    if (builder->length() == kBatchRows) flush();
    Append(ToJson(action), *type, *builder);
  };
  write(state.protocol);
  write(state.metadata);
  for (const auto& [app, txn] : state.txns) write(txn);
  for (const auto& [path, add] : state.files) write(add);
  for (const auto& [path, remove] : state.removed) write(remove);
  flush();
  Check(writer->Close());
  return Unwrap(bytes->Finish())->ToString();
}

State DecodeCheckpoint(std::string bytes, const std::string& place) {
  try {
    return ReadRows(std::move(bytes));
  } catch (const std::exception& error) {
    throw Damage(fmt::format("{} is damaged: {}", place, error.what()));
  }
}

}  // namespace caravan::delta
