#include <algorithm>

#include "changes/evolution.h"
#include "replicate/journal.h"
#include "store/definitions.h"

namespace caravan::replicate {

void Track::SetNote(std::string note) {
  if (note == note_) return;
  note_ = std::move(note);
  Edit();
}

void Track::Define(Table table, const ChangeSet& kind) {
  if (table.name != table_.name) RequireOwn(journal_.store(), journal_.stream_, table.name);
  const bool keeps_columns =
      changes::HaveSameColumns(table_, table) &&
      std::ranges::equal(table_.columns, table.columns, {}, &Column::number, &Column::number);
  if (!keeps_columns || kind.mode != kind_.mode || kind.key != kind_.key) {
    if (fold_ && !fold_->empty()) {
      fold_->Spill();  // The budget counts only the folds that are open.
      steps_.push_back(fold_->Finish());
    }
    fold_.reset();
  }
  if (!keeps_columns) {
    for (changes::Step& step : steps_) {
      step = changes::Evolve(std::move(step), table_, table);
      if (step.set.mode != ChangeSet::Mode::kKeyless) continue;
      // Rows that differed only in a dropped column are now the same, and must come once.
      changes::Fold fold(table, step.set, journal_.budget_, journal_.job_);
      fold.Add(step);
      fold.Spill();
      step = fold.Finish();
    }
  }
  if (table.name != table_.name || store::PackTable(table) != store::PackTable(table_)) Edit();
  table_ = std::move(table);
  kind_ = kind;
}

void Track::Add(const changes::Change& change) {
  auto bytes = std::ssize(change.cells);
  for (const pg::Cell cell : change.cells) bytes += std::ssize(cell);
  fold().Add(change);
  journal_.Count(*this, bytes);
}

void Track::Truncate() {
  steps_.clear();
  fold().Truncate();
  journal_.Count(*this, 0);
}

void Track::Restart() {
  ForgetChanges();
  base_.reset();
  is_waiting_ = true;
}

void Track::Fill(Table rows, std::vector<store::File> files) {
  is_waiting_ = false;
  Edit();
  is_edited_ = rows.name != table_.name || store::PackTable(rows) != store::PackTable(table_);
  base_ = {std::move(rows), std::move(files)};
}

changes::Fold& Track::fold() {
  if (!fold_) {
    journal_.KeepToBudget();
    fold_ = std::make_unique<changes::Fold>(table_, kind_, journal_.budget_, journal_.job_);
  }
  return *fold_;
}

bool Track::has_pending() const {
  return end_ != End::kNone || (!is_waiting_ && (base_ || is_edited_ || has_changes()));
}

void Track::ForgetChanges() {
  steps_.clear();
  fold_.reset();
  journal_.backlog_ -= std::exchange(bytes_, 0);
}

void Track::Edit() {
  is_edited_ = true;
  if (!is_waiting_ && !journal_.begun_) journal_.begun_ = Journal::Clock::now();
}

}  // namespace caravan::replicate
