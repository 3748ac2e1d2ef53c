#include "files/read/text_rows.h"

#include <algorithm>
#include <map>

#include "files/read/guess.h"
#include "pg/render.h"

namespace caravan::files {
namespace {

constexpr size_t kCellsPerBatch = 40'000;

}  // namespace

Habits HabitsFrom(const ReadOptions& options) {
  return {.decimal_mark = options.decimal_mark.value_or('.'),
          .mark_is_given = options.decimal_mark.has_value(),
          .date_format = options.csv.date_format};
}

TextColumn PlanColumn(const ReadPlan& plan, size_t column, std::span<const pg::Cell> sample,
                      const Habits& habits, Job& job) {
  TextColumn planned(plan.stored.columns[column], plan.guessed[column], sample, habits);
  if (plan.guessed[column] && planned.type().family() == pg::Family::kText) {
    if (auto note = WhyText(planned.column().name, sample, habits)) job.Note(std::move(*note));
  }
  return planned;
}

TextRows::TextRows(std::span<const TextColumn> columns, const std::string& place, Reading& reading,
                   const BatchHandler& handle)
    : columns_(columns),
      place_(place),
      reading_(reading),
      handle_(handle),
      capacity_(kCellsPerBatch / (columns.size() + 1) + 100),
      cells_(capacity_ * columns.size()) {}

void TextRows::Reject(int64_t line, std::string_view record, std::string reason, std::string hint) {
  Reject({.place = place_,
          .unit = "line",
          .number = line,
          .reason = std::move(reason),
          .hint = std::move(hint),
          .record = std::string(record)});
}

void TextRows::Reject(const BadRow& row) {
  Flush();
  reading_.Reject(row);
}

void TextRows::Flush() {
  if (records_.empty()) return;
  Batch batch{.rows = std::ssize(records_), .origin = {place_, "line", lines_.front()}};
  if (lines_.back() - lines_.front() >= batch.rows) batch.origin.numbers = lines_;
  std::map<int64_t, BadRow> bad_rows;
  for (size_t i = 0; i < columns_.size(); ++i) {
    const std::span<const pg::Cell> cells(&cells_[i * capacity_], records_.size());
    respelled_.assign(cells.begin(), cells.end());
    std::vector<BadCell> bad;
    batch.columns.push_back(columns_[i].Read(respelled_, room_, bad));
    for (auto& [row, reason, hint, is_ambiguous] : bad) {
      if (bad_rows.contains(row)) continue;
      bad_rows[row] = {place_,
                       "line",
                       lines_[row],
                       columns_[i].column().name,
                       std::string(cells[row]),
                       std::move(reason),
                       std::move(hint),
                       std::string(records_[row])};
    }
  }
  lines_.clear();
  records_.clear();
  room_.Clear();
  reading_.HandOver(batch, bad_rows, handle_);
}

}  // namespace caravan::files
