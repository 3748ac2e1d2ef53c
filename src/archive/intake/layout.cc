#include "archive/intake/layout.h"

#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>
#include <arrow/util/utf8.h>

#include <clocale>
#include <cwctype>
#include <nlohmann/json.hpp>

#include "archive/fresh_file.h"
#include "core/error.h"

namespace caravan::archive::intake {
namespace {

constexpr const char* kPathKey = "caravan.path";
constexpr const char* kJsonKey = "caravan.json";
constexpr size_t kLongestName = 255;

std::string MetadataOf(const arrow::Field& column, const char* key) {
  return column.metadata() ? column.metadata()->Get(key).ValueOr("") : "";
}

std::shared_ptr<arrow::DataType> TypeOf(Form form) {
  switch (form) {
    case Form::kBool:
      return arrow::boolean();
    case Form::kInteger:
      return arrow::int64();
    case Form::kDouble:
      return arrow::float64();
    case Form::kDate:
      return arrow::date32();
    case Form::kTimestamp:
      return arrow::timestamp(arrow::TimeUnit::MICRO, "UTC");
    default:
      return arrow::utf8();
  }
}

Form FormOf(const arrow::Field& column) {
  if (!MetadataOf(column, kJsonKey).empty()) return Form::kJson;
  if (column.type()->id() == arrow::Type::DECIMAL128) return Form::kDecimal;
  for (const Form form :
       {Form::kBool, Form::kInteger, Form::kDouble, Form::kText, Form::kDate, Form::kTimestamp}) {
    if (column.type()->Equals(TypeOf(form))) return form;
  }
  throw Error("another program has changed the type of column " + Excerpt(column.name()));
}

/// Empty for a column that another program added.
Path PathOf(const arrow::Field& column) {
  const std::string text = MetadataOf(column, kPathKey);
  try {
    return text.empty() ? Path() : nlohmann::json::parse(text).get<Path>();
  } catch (const nlohmann::json::exception&) {
    throw Error("another program has changed the metadata of column " + Excerpt(column.name()));
  }
}

std::wstring Fold(const std::string& name) {
  static const locale_t kUnicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  std::wstring folded = Unwrap(arrow::util::UTF8ToWideString(name), "column " + Excerpt(name));
  for (wchar_t& c : folded) {
    // With no table of cases, any two letters outside ASCII might be one.
    if (kUnicode == nullptr && c > 0x7F) c = L'?';
    c = static_cast<wchar_t>(kUnicode != nullptr ? towlower_l(towupper_l(c, kUnicode), kUnicode)
                                                 : std::towlower(c));
  }
  return folded;
}

}  // namespace

Path ParsePath(std::string_view text) {
  Path path(1);
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '.') {
      path.emplace_back();
    } else {
      path.back() += text.substr(i).starts_with("\\.") ? text[++i] : text[i];
    }
  }
  return path;
}

std::string ColumnName(const Path& path) {
  constexpr std::string_view kRefused = ",;{}()=`\"\\\x7F";
  std::string name;
  for (const std::string& key : path) {
    if (&key != path.data()) name += "__";
    for (const char c : key) {
      if (c == '.') {
        name += "__";
      } else {
        name +=
            static_cast<unsigned char>(c) <= ' ' || kRefused.find(c) != std::string::npos ? '_' : c;
      }
    }
  }
  return name.empty() ? "_" : name;
}

std::shared_ptr<arrow::Field> MakeColumn(const Path& path, Form form,
                                         std::shared_ptr<arrow::DataType> type) {
  auto metadata = arrow::key_value_metadata({kPathKey}, {nlohmann::json(path).dump()});
  if (form == Form::kJson) metadata->Append(kJsonKey, "true");
  return arrow::field(ColumnName(path), type ? std::move(type) : TypeOf(form), std::move(metadata));
}

bool IsSameColumn(const arrow::Field& one, const arrow::Field& other) {
  return one.name() == other.name() && one.type()->Equals(other.type()) &&
         MetadataOf(one, kPathKey) == MetadataOf(other, kPathKey) &&
         MetadataOf(one, kJsonKey) == MetadataOf(other, kJsonKey);
}

arrow::FieldVector OwnColumns() {
  return {arrow::field("_topic", arrow::utf8()),
          arrow::field(kPartitionColumn, arrow::int32()),
          arrow::field(kOffsetColumn, arrow::int64()),
          arrow::field(kTimestampColumn, TypeOf(Form::kTimestamp)),
          arrow::field(kKeyColumn, arrow::binary()),
          arrow::field("_headers", arrow::utf8()),
          arrow::field("_tombstone", arrow::boolean()),
          arrow::field("_raw", arrow::binary()),
          arrow::field("_rest", arrow::utf8())};
}

Names::Names(const arrow::FieldVector& columns) : folded_{Fold(kDayColumn)} {
  for (const auto& column : columns) folded_.insert(Fold(column->name()));
}

bool Names::Claim(const std::string& name) {
  return name.size() <= kLongestName && folded_.insert(Fold(name)).second;
}

Layout::Layout(const arrow::FieldVector& columns) : schema_(arrow::schema(columns)) {
  const arrow::FieldVector own = OwnColumns();
  for (size_t i = 0; i < own.size(); ++i) {
    if (i < columns.size() && IsSameColumn(*columns[i], *own[i])) continue;
    throw Error("another program has changed the archive's column " + own[i]->name());
  }
  for (size_t i = own.size(); i < columns.size(); ++i) {
    const Path path = PathOf(*columns[i]);
    if (path.empty()) continue;
    int node = 0;
    for (const std::string& key : path) {
      const auto [child, is_new] = nodes_[node].children.emplace(key, nodes_.size());
      node = child->second;
      if (is_new) nodes_.push_back({.key = key});
    }
    nodes_[node].column = static_cast<int>(i);
    nodes_[node].form = FormOf(*columns[i]);
  }
}

int Layout::fields() const { return schema_->num_fields() - kOwnColumns; }

}  // namespace caravan::archive::intake
