#include "pg/conformer.h"

#include <arrow/array/array_binary.h>
#include <arrow/compute/cast.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include <map>

#include "core/error.h"
#include "pg/array_maker.h"
#include "pg/convert.h"
#include "pg/render.h"

namespace caravan::pg {
namespace {

/// The option's value, as a shell would need it.
std::string CastToText(const std::string& column) {
  const std::string name = TableName{.name = column}.label();
  return name == column ? name + "=text" : fmt::format("'{}=text'", name);
}

}  // namespace

Conformer::Conformer(std::vector<Column> columns, Goal goal, Job& job, std::string hint)
    : columns_(std::move(columns)), goal_(goal), job_(job), hint_(std::move(hint)) {
  for (const Column& column : columns_) {
    const Type base(column.base_type);
    const bool usual = goal == Goal::kBaseType || base.arrow_type()->Equals(*column.arrow_type);
    types_.push_back(usual ? base : Type::For(*column.arrow_type));
  }
}

Batch Conformer::Conform(const Batch& batch) {
  Batch conformed{.rows = batch.rows, .origin = batch.origin};
  std::map<int64_t, BadRow> bad;
  for (size_t i = 0; i < columns_.size(); ++i) {
    const arrow::Array& given = *batch.columns[i];
    const auto refuse = [&](int64_t row, std::string reason, bool text_would_do) {
      const std::string& name = columns_[i].name;
      bad.try_emplace(row, BadRow{.column = name,
                                  .value = TextOf(given, row),
                                  .reason = std::move(reason),
                                  .hint = text_would_do ? fmt::format("keep it with --cast {}",
                                                                      CastToText(name))
                                                        : hint_});
    };
    const bool typed_file = goal_ == Goal::kArrowType;
    Parsed parsed = Convert(batch.columns[i], i);
    for (Invalid& cell : parsed.invalid) refuse(cell.row, std::move(cell.reason), typed_file);
    if (typed_file && !parsed.misfits.empty()) {
      Cells rest;
      AddViews(*parsed.array, rest);
      for (const int64_t row : parsed.misfits) {
        refuse(row, fmt::format("has no place in a file's {}", columns_[i].arrow_type->ToString()),
               true);
        rest.Set(row, kNull);
      }
      parsed.array = types_[i].FromText(rest.span()).array;
    }
    if (typed_file && !parsed.array->type()->Equals(*columns_[i].arrow_type)) {
      parsed.array = Unwrap(arrow::compute::Cast(*parsed.array, columns_[i].arrow_type),
                            fmt::format("column {}", Excerpt(columns_[i].name)));
    }
    if (columns_[i].not_null && given.null_count() > 0) {
      for (int64_t row = 0; row < batch.rows; ++row) {
        if (given.IsNull(row)) refuse(row, "there is no value, but the column is NOT NULL", false);
      }
    }
    conformed.columns.push_back(std::move(parsed.array));
  }
  if (bad.empty()) return conformed;

  std::vector<int64_t> good;
  for (int64_t row = 0; row < batch.rows; ++row) {
    const auto found = bad.find(row);
    found == bad.end() ? good.push_back(row) : Reject(batch, row, std::move(found->second));
  }
  return conformed.Take(good);
}

void Conformer::Reject(const Batch& batch, int64_t row, BadRow bad) {
  bad.place = batch.origin.place;
  bad.unit = batch.origin.unit;
  bad.number = batch.origin.Number(row);
  bad.record = RowAsJson(batch, row, columns_);
  job_.Reject(bad);
  ++rejected_;
}

Parsed Conformer::Convert(const std::shared_ptr<arrow::Array>& array, size_t column) {
  if (columns_[column].base_type.empty()) return {array};
  const Type& type = types_[column];
  const arrow::DataType& given = *array->type();
  // A file takes any value of its own type. Text is checked, since it may stand for another.
  const bool is_text = given.id() == arrow::Type::STRING;
  if (goal_ == Goal::kArrowType && given.Equals(*columns_[column].arrow_type) &&
      (!is_text || type.name() == "text")) {
    return {array};
  }
  return pg::Convert(array, type, text_);
}

}  // namespace caravan::pg
