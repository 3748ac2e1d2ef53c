#include "store/rows.h"

#include <algorithm>

#include "changes/evolution.h"
#include "changes/overlay.h"
#include "core/pump.h"
#include "store/data_files.h"

namespace caravan::store {
namespace {

/// The definitions that a table goes through in some entries, for bringing rows up to the last.
class Shapes {
 public:
  Shapes(const Store& store, std::span<const Entry> entries) {
    for (const Entry& entry : entries) {
      const bool is_same = &entry != entries.data() &&
                           entry.definition.checksum == (&entry - 1)->definition.checksum &&
                           entry.name == (&entry - 1)->name;
      if (!is_same) Add(store.TableOf(entry));
      of_entry_.push_back(tables_.size() - 1);
    }
  }

  [[nodiscard]] const Table& last() const { return tables_.back(); }
  [[nodiscard]] const Table& of(size_t entry) const { return tables_[of_entry_[entry]]; }
  /// That of the entry, and each later one.
  [[nodiscard]] std::span<const Table> from(size_t entry) const {
    return std::span(tables_).subspan(of_entry_[entry]);
  }

 private:
  void Add(Table table) {
    const bool is_same =
        !tables_.empty() && changes::HaveSameColumns(last(), table) &&
        std::ranges::equal(last().columns, table.columns, {}, &Column::number, &Column::number);
    if (!is_same) tables_.emplace_back();
    tables_.back() = std::move(table);
  }

  std::vector<Table> tables_;
  std::vector<size_t> of_entry_;
};

std::vector<changes::Step> StepsOf(const Store& store, std::span<const Entry> entries,
                                   const Shapes& shapes, Job& job) {
  std::vector<changes::Step> steps;
  std::shared_ptr<const Table> shape;  // Shared, since there may be very many steps.
  for (size_t i = 0; i < entries.size(); ++i) {
    if (i == 0 || &shapes.of(i) != &shapes.of(i - 1)) shape = std::make_shared<Table>(shapes.of(i));
    for (const Changes& each : entries[i].changes) {
      changes::Step step{each.set, [&store, &job, shape, each] {
                           return ReadFiles(store, each.set.RowsFor(*shape), each.files, job);
                         }};
      for (auto tables = shapes.from(i); tables.size() > 1; tables = tables.subspan(1)) {
        step = changes::Evolve(std::move(step), tables[0], tables[1]);
      }
      steps.push_back(std::move(step));
    }
  }
  return steps;
}

}  // namespace

std::unique_ptr<Source> ReadTable(const Store& store, std::span<const Entry> chain, Job& job) {
  const Shapes shapes(store, chain);
  const std::vector<changes::Step> steps = StepsOf(store, chain, shapes, job);
  std::unique_ptr<Source> rows = ReadFiles(store, shapes.of(0), chain.front().files(), job);
  for (const Table& later : shapes.from(0).subspan(1))
    rows = changes::Evolve(std::move(rows), later);
  return changes::Overlay(std::move(rows), steps, job);
}

std::vector<std::function<changes::Step()>> ReadChanges(const Store& store,
                                                        std::span<const Entry> entries, Job& job) {
  if (entries.empty()) return {};
  const Shapes shapes(store, entries);
  const bool has_evolved = shapes.from(0).size() > 1;
  std::vector<std::function<changes::Step()>> folds;
  for (auto& run : changes::FoldableRuns(StepsOf(store, entries, shapes, job))) {
    folds.emplace_back([run = std::move(run), table = shapes.last(), has_evolved, &job] {
      const ChangeSet& kind = run.front().set;
      // Keyless rows that differed only in a dropped column are now the same.
      if (run.size() == 1 && !(has_evolved && kind.mode == ChangeSet::Mode::kKeyless))
        return run.front();
      changes::Fold fold(table, kind, job.limits().worker_bytes() / 2, job);
      for (const changes::Step& step : run) fold.Add(step);
      return fold.Finish();
    });
  }
  return folds;
}

std::unique_ptr<Source> ReadFiles(const Store& store, Table rows, std::vector<File> files,
                                  Job& job) {
  return OpenFileSource(store.folder(), std::move(rows), std::move(files), job);
}

void RequireWhole(const Store& store, std::span<const File> files, Job& job) {
  storage::Folder& folder = store.folder();
  Job checking(job, job.limits());  // So that the caller may go on with other tables.
  RunSideBySide(files.size(), checking, [&](size_t i) {
    if (folder.is_remote()) return RequireSize(folder, files[i], folder.Size(files[i].path));
    FetchChecked(folder, files[i]);
  });
}

}  // namespace caravan::store
