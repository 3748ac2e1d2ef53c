#include "files/read/file_set_source.h"

#include <arrow/array/util.h>
#include <arrow/scalar.h>
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/error.h"
#include "files/read/guess.h"
#include "files/read/text_stream.h"
#include "files/read/typed_arrays.h"

namespace caravan::files {
namespace {

// Footers are cheap and all are read. Of text files, only so many are sampled.
constexpr size_t kSampledFiles = 16;

void SetType(Column& column, const Column& model) {
  column.type = model.type;
  column.base_type = model.base_type;
  column.arrow_type = model.arrow_type;
}

/// For guessed types that Widen() cannot join: the text of one may still be read as the other.
Column WidenGuesses(const Column& a, const Column& b, Format format) {
  const auto either = [&](std::string_view type) { return a.type == type || b.type == type; };
  std::string type = "text";
  if (either("double precision") && (either("bigint") || either("numeric"))) {
    type = "numeric";
  } else if (either("date") && either("timestamp without time zone")) {
    type = "timestamp";
  } else if (format == Format::kJsonLines && either("jsonb")) {
    type = "jsonb";
  }
  return pg::Type(type).MakeColumn(a.name);
}

/// Widens `all` so that it holds the rows of one more file.
void Include(Table& all, const Table& more, const InputFile& file) {
  const std::string label = file.entry.label();
  if (file.kind.format != Format::kJsonLines) {
    std::ignore = ReadPlan{.stored = all}.Locate(more.column_names(), label);
  }
  for (const Column& column : more.columns) {
    const auto found = all.Find(column.name);
    if (!found) {
      all.columns.push_back(column);
      continue;
    }
    Column& known = all.columns[*found];
    if (const auto wide = Widen(known, column)) {
      known = *wide;
    } else if (file.kind.is_text()) {
      known = WidenGuesses(known, column, file.kind.format);
    } else {
      throw Error(fmt::format("column {} is {} in {}, but {} in the files before it",
                              Excerpt(column.name), column.type, label, known.type),
                  "copy the files one by one, with --mode append");
    }
  }
  if (all.primary_key != more.primary_key) all.primary_key.clear();
}

bool Has(const Table& table, const std::string& name) {
  return std::ranges::count(table.columns, name, &Column::name) > 0;
}

const Partition* FindPartition(const InputFile& file, const std::string& key) {
  const auto found = std::ranges::find(file.partitions, key, &Partition::key);
  return found == file.partitions.end() ? nullptr : &*found;
}

}  // namespace

FileSetSource::FileSetSource(const FileSet& files, ReadOptions options, Job& job)
    : label_(storage::Entry{files.path}.label()),
      reading_{std::move(options), job},
      files_(ListFiles(files.path, reading_.options.kind, job)),
      pipes_(files_.size()) {
  const auto whole = DescribeFiles();
  table_ = plan_.stored;
  AddPartitions(whole);
  ChooseTypes();
  for (Column& column : plan_.stored.columns) column = table_.columns[table_.Require(column.name)];
  if (!files.name.name.empty()) table_.name = files.name;
  table_.ordered = true;
}

std::optional<Table> FileSetSource::DescribeFiles() {
  const FileKind kind = files_.front().kind;
  const size_t stride = kind.is_text() ? files_.size() / kSampledFiles + 1 : 1;
  Table& stored = plan_.stored;
  std::optional<Table> whole;
  bool may_have_more = kind.format == Format::kJsonLines && stride > 1;
  for (size_t i = 0; i < files_.size(); ++i) {
    if (i % stride != 0 && !stored.columns.empty()) continue;
    auto reader = OpenFile(files_[i], reading_);
    Table table = reader->Describe();
    may_have_more |= reader->may_have_more_columns();
    if (stored.columns.empty()) {
      stored = std::move(table);
      whole = reader->DescribeWhole();
    } else if (!table.columns.empty()) {
      Include(stored, table, files_[i]);
    }
    if (files_[i].entry.shape == storage::Shape::kStream) pipes_[i] = std::move(reader);
  }
  const ReadOptions& options = reading_.options;
  const auto add = [&](const std::string& name) {
    if (stored.Find(name) || FindPartition(files_.front(), name) != nullptr) return;
    stored.columns.push_back(pg::Type("text").MakeColumn(name));
  };
  if (may_have_more) std::ranges::for_each(options.selection.columns, add);
  if (stored.columns.empty() && options.target) {
    for (const Column& column : options.target->columns) {
      if (!column.generated) add(column.name);
    }
  }
  if (stored.columns.empty()) {
    throw Error(fmt::format("{} is empty, so it does not tell what its columns are", label_));
  }
  CheckColumnNames(stored.column_names(), label_);
  if (kind.is_text()) guessed_ = stored.column_names();
  return whole;
}

std::vector<pg::Cell> FileSetSource::PartitionValues(const std::string& key) const {
  std::vector<pg::Cell> values;
  for (const InputFile& file : files_) {
    const auto& value = FindPartition(file, key)->value;
    if (value && !IsUtf8(*value)) {
      throw Error(fmt::format("the value of {} in the path {} is not UTF-8", key, file.entry.path));
    }
    values.push_back(value ? pg::Cell(*value) : pg::kNull);
  }
  return values;
}

void FileSetSource::AddPartitions(const std::optional<Table>& whole) {
  for (const Partition& partition : files_.front().partitions) {
    if (Has(table_, partition.key)) continue;
    const auto values = PartitionValues(partition.key);
    if (whole && Has(*whole, partition.key)) {
      table_.columns.push_back(whole->columns[whole->Require(partition.key)]);
      continue;
    }
    // The values go to the sink as they stand, so they must be in PostgreSQL's spelling.
    Column column = GuessColumn(partition.key, values, {.literal = true});
    if (column.arrow_type->id() == arrow::Type::NA ||
        !pg::Type(column.type).FromText(values).invalid.empty()) {
      column = pg::Type("text").MakeColumn(partition.key);
    }
    table_.columns.push_back(std::move(column));
  }
  if (!whole || !std::ranges::is_permutation(whole->column_names(), table_.column_names())) return;
  table_ = table_.Select(whole->column_names());
  table_.primary_key = whole->primary_key;
  table_.comment = whole->comment;
}

void FileSetSource::ChooseTypes() {
  if (!files_.front().kind.is_text()) return;
  const ReadOptions& options = reading_.options;
  for (Column& column : table_.columns) {
    if (column.arrow_type->id() == arrow::Type::NA) column.arrow_type = arrow::utf8();
    const auto known = options.target ? options.target->Find(column.name) : std::nullopt;
    if (!known) continue;
    SetType(column, options.target->columns[*known]);
    std::erase(guessed_, column.name);
  }
  if (!options.cast) return;
  options.cast(table_);
  for (const Column& column : table_.columns) {
    if (column.cast) std::erase(guessed_, column.name);
  }
}

void FileSetSource::Narrow(const std::vector<std::string>& columns, Pruner pruner) {
  table_ = table_.Select(columns);
  plan_.pruner = std::move(pruner);
}

int64_t FileSetSource::weight() const {
  int64_t total = 0;
  for (const InputFile& file : files_) total += file.entry.size;
  return total;
}

void FileSetSource::Start() {
  started_ = true;
  plan_.files = files_.size();
  for (const Column& column : plan_.stored.columns) {
    plan_.guessed.push_back(std::ranges::count(guessed_, column.name) > 0);
  }
  for (const Column& column : table_.columns) {
    if (!Has(plan_.stored, column.name)) continue;
    plan_.wanted.push_back(plan_.stored.Require(column.name));
  }
  may_match_.assign(files_.size(), true);
  if (!plan_.pruner || files_.front().partitions.empty()) return;
  may_match_ = plan_.pruner(files_.size(), [&](size_t file, const std::string& column) {
    const Partition* partition = FindPartition(files_[file], column);
    if (partition == nullptr || Has(plan_.stored, column)) return Range{};
    return Range{partition->value, partition->value};
  });
}

std::optional<Slice> FileSetSource::NextSlice() {
  if (!started_) Start();
  for (; next_ < files_.size(); ++next_, reader_.reset()) {
    if (!may_match_[next_]) continue;
    const InputFile& file = files_[next_];
    if (!reader_) {
      reader_ = pipes_[next_] ? std::move(pipes_[next_]) : OpenFile(file, reading_);
      reader_->Start(plan_);
    }
    auto slice = reader_->NextSlice();
    if (!slice) continue;
    return Slice{file.entry.shape == storage::Shape::kStream ? 0 : slice->weight,
                 [this, &file, read = std::move(slice->read)](const BatchHandler& handle) {
                   read([&](const Batch& batch) { handle(Complete(batch, file)); });
                 }};
  }
  return std::nullopt;
}

Batch FileSetSource::Complete(const Batch& batch, const InputFile& file) const {
  Batch complete{.rows = batch.rows, .origin = batch.origin};
  size_t next = 0;
  for (const Column& column : table_.columns) {
    std::shared_ptr<arrow::Array> array;
    if (next < plan_.wanted.size() &&
        plan_.stored.columns[plan_.wanted[next]].name == column.name) {
      array = batch.columns[next++];
      const bool fits =
          array->type_id() == arrow::Type::STRING || array->type()->Equals(*column.arrow_type);
      if (!fits) array = AsText(*array);
    } else if (const auto& value = FindPartition(file, column.name)->value) {
      array = Unwrap(arrow::MakeArrayFromScalar(arrow::StringScalar(*value), batch.rows));
    } else {
      array = Unwrap(arrow::MakeArrayOfNull(arrow::utf8(), batch.rows));
    }
    complete.columns.push_back(std::move(array));
  }
  return complete;
}

}  // namespace caravan::files
