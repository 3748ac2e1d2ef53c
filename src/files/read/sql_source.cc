#include "files/read/sql_source.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>

#include "core/error.h"
#include "files/read/duckdb.h"
#include "files/read/numbers.h"
#include "files/read/sql_syntax.h"
#include "files/read/typed_arrays.h"
#include "pg/conformer.h"
#include "pg/render.h"

namespace caravan::files {
namespace {

/// The column in an Arrow type that DuckDB takes without rounding.
Column ForDuckDb(Column column) {
  column.not_null = false;
  if (column.arrow_type->Equals(*arrow::timestamp(arrow::TimeUnit::NANO))) return column;
  switch (column.arrow_type->id()) {
    case arrow::Type::NA:
    case arrow::Type::HALF_FLOAT:
    case arrow::Type::DECIMAL256:
    case arrow::Type::TIMESTAMP:
    case arrow::Type::TIME64:
    case arrow::Type::DURATION:
    case arrow::Type::INTERVAL_MONTH_DAY_NANO:
      column.arrow_type = pg::Type(column.base_type).arrow_type();
      break;
    default:
      break;
  }
  return column;
}

/// A numeric without a precision has no Arrow type, but the values of one batch nearly always do.
Column FitNumeric(const Column& column, const arrow::Array& array) {
  constexpr int kMaxDigits = arrow::Decimal128Type::kMaxPrecision;
  if (column.base_type != "numeric" || array.type_id() != arrow::Type::STRING) return column;
  int whole_digits = 0;
  int scale = 0;
  for (const auto value : static_cast<const arrow::StringArray&>(array)) {
    if (!value) continue;
    const auto shape = ShapeOf(*value).value_or(NumberShape{.has_exponent = IsNonFinite(*value)});
    whole_digits = std::max(whole_digits, shape.has_exponent ? kMaxDigits + 1 : shape.whole_digits);
    scale = std::max(scale, shape.scale);
  }
  const bool fits = whole_digits + scale <= kMaxDigits;
  return pg::Type(fits ? fmt::format("numeric({},{})", kMaxDigits, scale) : "double precision")
      .MakeColumn(column.name);
}

/// Some columns of a batch as DuckDB sees them.
struct SqlRows {
  std::shared_ptr<arrow::RecordBatch> values;
  std::vector<int64_t> rows;  // Where each is in the batch: those with bad values are missing.
};

/// `shown[i]` describes the batch's array `positions[i]`.
SqlRows ToSqlRows(const Batch& batch, const Table& table, const std::vector<size_t>& positions,
                  const std::vector<Column>& shown, Job& job) {
  Batch part{.rows = batch.rows, .origin = {.unit = "row", .first = 0}};
  arrow::FieldVector fields;
  for (size_t i = 0; i < shown.size(); ++i) {
    part.columns.push_back(batch.columns[positions[i]]);
    fields.push_back(arrow::field(shown[i].name, shown[i].arrow_type));
  }
  Job relay;  // The conformer sees only a part of each row, and not its number.
  relay.KeepRejects([&](BadRow row) {
    row.record = pg::RowAsJson(batch, row.number, table.columns);
    row.place = batch.origin.place;
    row.unit = batch.origin.unit;
    row.number = batch.origin.Number(row.number);
    job.Reject(row);
  });
  part = pg::Conformer(shown, pg::Conformer::Goal::kArrowType, relay).Conform(part);
  SqlRows result{arrow::RecordBatch::Make(arrow::schema(fields), part.rows, part.columns)};
  for (int64_t row = 0; row < part.rows; ++row) result.rows.push_back(part.origin.Number(row));
  return result;
}

std::vector<size_t> PositionsIn(const Table& table, const std::vector<std::string>& names) {
  std::vector<size_t> positions;
  positions.reserve(names.size());
  for (const std::string& name : names) positions.push_back(table.Require(name));
  return positions;
}

Batch EmptyBatch(const Table& table) {
  Batch batch;
  for (const Column& column : table.columns) {
    batch.columns.push_back(Unwrap(arrow::MakeEmptyArray(column.arrow_type)));
  }
  return batch;
}

class FilterSource final : public Source {
 public:
  FilterSource(std::unique_ptr<Narrowable> files, const Selection& selection, Job& job)
      : files_(std::move(files)),
        job_(job),
        table_(files_->table().Select(selection.columns)),
        // The table is not called t, so that a subquery cannot take one batch for all the rows.
        sql_(fmt::format("SELECT {} FROM caravan_batch AS t WHERE ({}\n)", kRowColumn,
                         selection.where)) {
    const SqlSyntax syntax(fmt::format("SELECT 1 FROM t WHERE {}\n", selection.where),
                           files_->table(), "--where", job.stop_token());
    if (!syntax.ends_at_where()) {
      throw Error(ErrorKind::kUsage, "on files, --where takes a condition on one row",
                  "use --query for subqueries, ORDER BY and LIMIT");
    }
    const auto used = syntax.UsedColumns();
    auto needed = table_.column_names();
    for (const std::string& name : used) {
      if (std::ranges::count(needed, name) == 0) needed.push_back(name);
    }
    files_->Narrow(needed, syntax.MakePruner());
    used_ = PositionsIn(files_->table(), used);
    DuckDb duckdb("--where", job.stop_token());
    Apply(duckdb, EmptyBatch(files_->table()));
  }

  [[nodiscard]] const Table& table() const override { return table_; }
  [[nodiscard]] std::string label() const override { return files_->label(); }
  [[nodiscard]] int64_t weight() const override { return files_->weight(); }
  int64_t Finish() override { return files_->Finish() + rejected_; }

  std::optional<Slice> NextSlice() override {
    auto slice = files_->NextSlice();
    if (!slice) return std::nullopt;
    return Slice{slice->weight, [this, read = std::move(slice->read)](const BatchHandler& handle) {
                   DuckDb duckdb("--where", job_.stop_token());
                   read([&](const Batch& batch) {
                     if (const Batch kept = Apply(duckdb, batch); kept.rows > 0) handle(kept);
                   });
                 }};
  }

 private:
  static constexpr const char* kRowColumn = "caravan_row";

  Batch Apply(DuckDb& duckdb, Batch batch) {
    const Table& source = files_->table();
    std::vector<Column> shown;
    shown.reserve(used_.size());
    for (const size_t i : used_) {
      shown.push_back(ForDuckDb(FitNumeric(source.columns[i], *batch.columns[i])));
    }
    const auto [values, rows] = ToSqlRows(batch, source, used_, shown, job_);
    rejected_ += batch.rows - values->num_rows();
    const auto numbers =
        std::make_shared<arrow::Int64Array>(rows.size(), arrow::Buffer::Wrap(rows));
    duckdb.Load("caravan_batch",
                Unwrap(values->AddColumn(values->num_columns(), kRowColumn, numbers)), true);
    duckdb.Run(sql_);
    std::vector<int64_t> kept;
    while (const auto matches = duckdb.Next()) {
      const auto* first = static_cast<const arrow::Int64Array&>(*matches->column(0)).raw_values();
      kept.insert(kept.end(), first, first + matches->num_rows());
    }
    std::ranges::sort(kept);
    batch.columns.resize(table_.columns.size());
    return std::ssize(kept) == batch.rows ? batch : batch.Take(kept);
  }

  std::unique_ptr<Narrowable> files_;
  Job& job_;
  Table table_;
  std::string sql_;
  std::vector<size_t> used_;
  std::atomic<int64_t> rejected_ = 0;
};

class QuerySource final : public Source {
 public:
  QuerySource(std::unique_ptr<Narrowable> files, const Selection& selection, Job& job)
      : files_(std::move(files)), job_(job), sql_(selection.query) {
    const SqlSyntax syntax(sql_, files_->table(), "--query", job.stop_token());
    files_->Narrow(syntax.UsedColumns(), syntax.MakePruner());
    if (!selection.where.empty()) {
      sql_.erase(sql_.find_last_not_of("; \t\r\n") + 1);
      sql_ = fmt::format("SELECT * FROM ({}\n) AS t WHERE ({}\n)", sql_, selection.where);
    }
    duckdb_.emplace("--query", job.stop_token(),
                    std::max<int64_t>(job.limits().memory * 2 / 5, 48 << 20));
    Load(EmptyBatch(files_->table()), true);
    schema_ = duckdb_->Run(sql_);
    Table result = DescribeSchema(*schema_, "the result of --query");
    for (Column& column : result.columns) {
      const auto source = syntax.Untouched(column.name);
      if (!source) continue;
      column.type = source->type;
      column.base_type = source->base_type;
      column.comment = source->comment;
    }
    table_ = result.Select(selection.columns);
    positions_ = PositionsIn(result, table_.column_names());
  }

  [[nodiscard]] const Table& table() const override { return table_; }
  [[nodiscard]] std::string label() const override { return "the query on " + files_->label(); }
  [[nodiscard]] int64_t weight() const override { return files_->weight(); }

  int64_t Finish() override {
    duckdb_.reset();
    return files_->Finish() + rejected_;
  }

  std::optional<Slice> NextSlice() override {
    if (!std::exchange(started_, true)) Start();
    std::vector<Batch> batches;
    // DuckDB has most of the memory, so slices are small.
    for (int64_t bytes = 0; !ended_ && bytes < job_.limits().slice_bytes() / 2;) {
      const auto next = duckdb_->Next();
      ended_ = next == nullptr;
      if (ended_ || next->num_rows() == 0) continue;
      Batch batch{.rows = next->num_rows(), .origin = {label(), "row", row_}};
      for (const size_t i : positions_) {
        batch.columns.push_back(MakePlain(next->column(static_cast<int>(i)), label()));
      }
      row_ += batch.rows;
      bytes += batch.bytes();
      batches.push_back(std::move(batch));
    }
    if (batches.empty()) return std::nullopt;
    return Slice{0, [batches = std::move(batches)](const BatchHandler& handle) {
                   for (const Batch& batch : batches) handle(batch);
                 }};
  }

 private:
  void Load(const Batch& batch, bool anew) {
    const Table& source = files_->table();
    std::vector<Column> shown;
    shown.reserve(source.columns.size());
    for (const Column& column : source.columns) shown.push_back(ForDuckDb(column));
    const auto rows =
        ToSqlRows(batch, source, PositionsIn(source, source.column_names()), shown, job_);
    rejected_ += batch.rows - rows.values->num_rows();
    duckdb_->Load("t", rows.values, anew);
  }

  void Start() {
    while (const auto slice = files_->NextSlice()) {
      slice->read([&](const Batch& batch) { Load(batch, false); });
      job_.progress().done += slice->weight;
    }
    if (!duckdb_->Run(sql_)->Equals(*schema_)) {
      throw Error("--query: the columns of the result depend on the rows");
    }
  }

  std::unique_ptr<Narrowable> files_;
  Job& job_;
  std::string sql_;
  std::optional<DuckDb> duckdb_;
  std::shared_ptr<arrow::Schema> schema_;
  Table table_;
  std::vector<size_t> positions_;
  bool started_ = false;
  bool ended_ = false;
  int64_t row_ = 1;
  int64_t rejected_ = 0;
};

}  // namespace

std::unique_ptr<Source> Apply(const Selection& selection, std::unique_ptr<Narrowable> files,
                              Job& job) {
  if (!selection.query.empty())
    return std::make_unique<QuerySource>(std::move(files), selection, job);
  if (!selection.where.empty())
    return std::make_unique<FilterSource>(std::move(files), selection, job);
  files->Narrow(selection.columns, nullptr);
  return files;
}

}  // namespace caravan::files
