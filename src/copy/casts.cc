#include "copy/casts.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>

#include "core/error.h"
#include "pg/conformer.h"

namespace caravan::copy {
namespace {

/// `numeric` covers numeric(10,2) too, and a domain over it.
bool Covers(const std::string& subject, const Column& column) {
  const bool exact = subject.find('(') != std::string::npos;
  const auto spell = [&](const std::string& type) {
    return exact ? pg::Type(type).name() : pg::Type(type).bare_name();
  };
  return spell(subject) == spell(column.type) || spell(subject) == spell(column.base_type);
}

void Retype(Column& column, const pg::Type& type) {
  if (column.cast) return;
  column.type = column.base_type = type.name();
  column.arrow_type = type.arrow_type();
  column.generated = false;
  column.cast = true;
}

class CastSource final : public Source {
 public:
  CastSource(std::shared_ptr<Source> source, Table table, Job& job)
      : source_(std::move(source)), table_(std::move(table)), job_(job) {
    for (const Column& column : table_.columns) {
      goals_.push_back(column.cast ? column : Column{.name = column.name});
    }
  }

  [[nodiscard]] const Table& table() const override { return table_; }
  [[nodiscard]] std::string label() const override { return source_->label(); }
  [[nodiscard]] int64_t weight() const override { return source_->weight(); }
  [[nodiscard]] Route route() const override { return source_->route(); }

  std::optional<Slice> NextSlice() override {
    std::optional<Slice> slice = source_->NextSlice();
    if (!slice) return slice;
    slice->read = [this, read = std::move(slice->read)](const BatchHandler& handle) {
      pg::Conformer conformer(goals_, pg::Conformer::Goal::kBaseType, job_);
      read([&](const Batch& batch) {
        const Batch cast = conformer.Conform(batch);
        if (cast.rows > 0) handle(cast);
      });
      rejected_ += conformer.rejected();
    };
    return slice;
  }

  int64_t Finish() override { return source_->Finish() + rejected_.exchange(0); }

 private:
  std::shared_ptr<Source> source_;
  Table table_;
  Job& job_;
  std::vector<Column> goals_;
  std::atomic<int64_t> rejected_ = 0;
};

}  // namespace

Casts::Casts(const std::vector<std::string>& options, bool into_database) {
  for (const std::string& option : options) {
    const size_t equals = option.rfind('=');
    if (equals == std::string::npos || equals == 0 || equals + 1 == option.size()) {
      throw Error(ErrorKind::kUsage, fmt::format("--cast {} is not COLUMN=TYPE", Excerpt(option)));
    }
    const pg::Type type(option.substr(equals + 1));
    if (!type.is_known() && !into_database) {
      throw Error(
          ErrorKind::kUsage, fmt::format("--cast: a file has no type {}", Excerpt(type.name())),
          "use a PostgreSQL type such as text, bigint, decimal(38,9), double, date or timestamptz");
    }
    casts_.push_back({std::string(Trim(option.substr(0, equals))), type});
  }
}

void Casts::Apply(Table& table) {
  std::vector<const Cast*> of_types;
  for (Cast& cast : casts_) {
    const bool quoted = cast.subject.starts_with('"');
    if (const auto found =
            table.Find(quoted ? ParseNameList(cast.subject).front() : cast.subject)) {
      Retype(table.columns[*found], cast.type);
      cast.used = true;
    } else {
      of_types.push_back(&cast);
      cast.used |= std::ranges::any_of(
          table.columns, [&](const Column& column) { return Covers(cast.subject, column); });
    }
  }
  for (const Cast* cast : of_types) {
    for (Column& column : table.columns) {
      if (Covers(cast->subject, column)) Retype(column, cast->type);
    }
  }
}

std::shared_ptr<Source> Casts::Apply(std::shared_ptr<Source> source, Job& job) {
  Table table = source->table();
  Apply(table);
  if (std::ranges::none_of(table.columns, &Column::cast)) return source;
  return std::make_shared<CastSource>(std::move(source), std::move(table), job);
}

void Casts::RequireAllUsed() const {
  for (const Cast& cast : casts_) {
    if (cast.used || pg::Type(cast.subject).is_known()) continue;
    throw Error(ErrorKind::kUsage,
                fmt::format("--cast: there is no column or type {}", Excerpt(cast.subject)));
  }
}

}  // namespace caravan::copy
