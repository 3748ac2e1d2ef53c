#include "archive/pruning.h"

#include <arrow/type.h>
#include <fmt/format.h>
#include <parquet/metadata.h>

#include <algorithm>

#include "archive/bloom.h"
#include "archive/layout.h"
#include "files/read/sql_syntax.h"
#include "pg/type.h"

namespace caravan::archive {
namespace {

files::Range ToRange(const std::optional<delta::Bounds>& bounds) {
  return bounds ? files::Range{bounds->min, bounds->max} : files::Range();
}

}  // namespace

Pruning::Pruning(const Table& table, const Selection& selection, files::Pruner pruner, Job& job)
    : table_(table), pruner_(std::move(pruner)) {
  const bool is_query = !selection.query.empty();
  if (!is_query && selection.where.empty()) return;
  const files::SqlSyntax syntax(
      is_query ? selection.query : fmt::format("SELECT 1 FROM t WHERE {}\n", selection.where),
      table, is_query ? "--query" : "--where", job.stop_token());
  for (const Column& column : table.columns) {
    const auto texts = CanHaveBloom(*column.arrow_type) ? syntax.OnlyValues(column) : std::nullopt;
    if (!texts) continue;
    const pg::Parsed parsed =
        pg::Type(column.base_type).FromText(std::vector<pg::Cell>(texts->begin(), texts->end()));
    if (parsed.invalid.empty() && parsed.misfits.empty()) values_[column.name] = parsed.array;
  }
}

std::vector<bool> Pruning::MayMatch(size_t parts, const files::RangeOf& range_of) const {
  return pruner_ ? pruner_(parts, range_of) : std::vector(parts, true);
}

std::vector<delta::Add> Pruning::ChooseFiles(std::vector<delta::Add> files) const {
  const auto may_match = MayMatch(files.size(), [&](size_t file, const std::string& column) {
    // Other writers round their bounds in other ways.
    const auto facts = Facts::Of(files[file]);
    if (!facts) return files::Range();
    if (column == kDayColumn) return files::Range{FormatDay(facts->day), FormatDay(facts->day)};
    const auto bounds = delta::DecodeBounds(files[file].stats);
    return bounds.contains(column) ? ToRange(bounds.at(column)) : files::Range();
  });
  std::vector<delta::Add> chosen;
  for (size_t i = 0; i < files.size(); ++i) {
    if (may_match[i]) chosen.push_back(std::move(files[i]));
  }
  return chosen;
}

Pruning::Groups Pruning::ChooseGroups(DataFile& file, const delta::Add& entry) const {
  const Place place = Facts::Of(entry).value_or(Facts()).guide;
  Groups groups;
  if (const auto guide = pruner_ ? file.ReadGuide(place) : std::nullopt) {
    groups.of = std::ssize(guide->groups);
    const auto may_match =
        MayMatch(guide->groups.size(), [&](size_t group, const std::string& column) {
          return column == guide->column ? ToRange(guide->groups[group].bounds) : files::Range();
        });
    const size_t first = std::ranges::find(may_match, true) - may_match.begin();
    if (first == may_match.size()) return groups;
    const size_t after_last =
        may_match.rend() - std::find(may_match.rbegin(), may_match.rend(), true);
    file.ReadFooter(*guide, place, first, after_last - 1);
  } else {
    file.ReadFooter();
    groups.of = file.footer().num_row_groups();
  }
  const auto may_match = MayMatch(file.footer().num_row_groups(), [&](size_t group,
                                                                      const std::string& column) {
    const int leaf = file.Find(column);
    if (leaf < 0 || !Facts::Of(entry)) return files::Range();
    const arrow::DataType& type = *table_.columns[table_.Require(column)].arrow_type;
    return ToRange(delta::BoundsOf(*file.footer().RowGroup(static_cast<int>(group)), leaf, type));
  });
  for (const int group : file.all_groups()) {
    if (may_match[group] && MayHoldValues(file, group)) groups.kept.push_back(group);
  }
  return groups;
}

bool Pruning::MayHoldValues(const DataFile& file, int group) const {
  return std::ranges::all_of(values_, [&](const auto& wanted) {
    const int leaf = file.Find(wanted.first);
    return leaf >= 0 && file.MayHold(group, leaf, *wanted.second);
  });
}

}  // namespace caravan::archive
