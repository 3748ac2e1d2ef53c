#include "archive/intake/survey.h"

#include <arrow/type.h>

#include <algorithm>
#include <deque>
#include <tuple>

#include "archive/intake/tape.h"
#include "archive/intake/values.h"

namespace caravan::archive::intake {
namespace {

using Kind = Member::Kind;

constexpr size_t kDeepestColumn = 4;
/// An object with more new keys than this is taken for a map, and its rare keys get no column.
constexpr size_t kMapKeys = 64;
/// A map that shows only a few keys at a time must still leave room for other fields.
constexpr size_t kWidestObject = 100;
constexpr size_t kMostTallies = 20'000;

/// What was seen at one path.
struct Tally {
  size_t order = 0;  // Of first sight.
  int node = -1;     // In the layout.
  int values = 0;    // Other than null and {}.
  int bools = 0;
  int numbers = 0;
  int integers = 0;
  int doubles = 0;
  int fractions = 0;
  int strings = 0;
  int dates = 0;
  int times = 0;
  int zoned_times = 0;
  int arrays = 0;
  int objects = 0;
  std::map<std::string, Tally*, std::less<>> children;

  void Count(const Member& member) {
    const auto add = [](int& counter, bool seen) { counter += seen ? 1 : 0; };
    ++values;
    add(bools, member.kind == Kind::kBool);
    add(numbers, member.is_number());
    add(integers, AsInteger(member).has_value());
    add(doubles, AsDouble(member).has_value());
    add(fractions, member.kind == Kind::kFraction);
    add(strings, member.kind == Kind::kString || member.kind == Kind::kBrokenString);
    add(dates, AsDate(member).has_value());
    add(times, AsTimestamp(member, /*needs_zone=*/false).has_value());
    add(zoned_times, AsTimestamp(member, /*needs_zone=*/true).has_value());
    add(arrays, member.kind == Kind::kArray);
    add(objects, member.kind == Kind::kObject);
  }

  [[nodiscard]] Form BestForm(bool is_time_field) const {
    const int most = std::max({bools, numbers, strings, arrays + objects});
    if (numbers == most) {
      return doubles > integers || (integers == 0 && fractions > 0) ? Form::kDouble
                                                                    : Form::kInteger;
    }
    if (strings != most) return bools == most ? Form::kBool : Form::kJson;
    if (zoned_times == strings || (is_time_field && times * 2 > strings)) return Form::kTimestamp;
    return dates == strings ? Form::kDate : Form::kText;
  }
};

struct Candidate {
  Path path;
  const Tally* tally;
};

class Survey {
 public:
  explicit Survey(const Layout& layout) : nodes_(layout.nodes()) { tallies_.front().node = 0; }

  void Add(Members members) {
    ++tallies_.front().objects;
    Add(members, tallies_.front(), 1);
  }

  /// The commonest first.
  [[nodiscard]] std::vector<Candidate> Candidates() const {
    std::vector<Candidate> candidates;
    Collect(tallies_.front(), {}, candidates);
    std::ranges::sort(candidates, {}, [](const Candidate& each) {
      // A name goes to the field that has it as it stands, before one that is cleaned to it.
      const bool is_cleaned = ColumnName(each.path) != each.path.front();
      return std::tuple(-each.tally->values, is_cleaned, each.tally->order);
    });
    return candidates;
  }

 private:
  void Add(Members members, Tally& parent, size_t depth) {
    for (size_t i = 0; i < members.size(); i += members[i].size) {
      const Member& member = members[i];
      const bool is_object = member.kind == Kind::kObject;
      if (member.has_broken_key || member.kind == Kind::kNull || (is_object && member.size == 1)) {
        continue;
      }
      Tally* const tally = Child(parent, member.key);
      if (tally == nullptr || (tally->node >= 0 && nodes_[tally->node].column >= 0)) continue;
      tally->Count(member);
      if (is_object && depth < kDeepestColumn) Add(member.within(), *tally, depth + 1);
    }
  }

  Tally* Child(Tally& parent, std::string_view key) {
    if (const auto found = parent.children.find(key); found != parent.children.end()) {
      return found->second;
    }
    if (tallies_.size() == kMostTallies) return nullptr;
    Tally& child = tallies_.emplace_back(Tally{.order = tallies_.size()});
    if (parent.node >= 0) {
      const auto& known = nodes_[parent.node].children;
      if (const auto found = known.find(key); found != known.end()) child.node = found->second;
    }
    return parent.children.emplace(key, &child).first->second;
  }

  /// Returns false for a map.
  bool Collect(const Tally& parent, const Path& path, std::vector<Candidate>& candidates) const {
    const auto is_new = [](const auto& child) { return child.second->node < 0; };
    const bool is_map = std::cmp_greater(std::ranges::count_if(parent.children, is_new), kMapKeys);
    size_t width = parent.node < 0 ? 0 : nodes_[parent.node].children.size();
    for (const auto& [key, tally] : parent.children) {
      Path longer = path;
      longer.push_back(key);
      if (tally->node >= 0) {
        Collect(*tally, longer, candidates);
        continue;
      }
      const bool is_rare =
          tally->values < std::min(std::max(parent.objects / 100, 2), parent.objects);
      if ((is_map && is_rare) || (!path.empty() && ++width > kWidestObject)) continue;
      const size_t before = candidates.size();
      const bool is_flattened = tally->objects * 2 > tally->values &&
                                longer.size() < kDeepestColumn &&
                                (Collect(*tally, longer, candidates) || candidates.size() > before);
      if (!is_flattened) candidates.push_back({longer, tally});
    }
    return !is_map;
  }

  const std::vector<Layout::Node>& nodes_;
  std::deque<Tally> tallies_{1};
};

}  // namespace

Surveyor::Surveyor(const arrow::FieldVector& columns, int most_fields,
                   const std::string& time_field)
    : most_fields_(most_fields),
      time_column_(ColumnName(ParsePath(time_field))),
      layout_(std::make_shared<Layout>(columns)) {}

std::shared_ptr<const Layout> Surveyor::layout() const {
  const std::scoped_lock lock(mutex_);
  return layout_;
}

std::shared_ptr<const Layout> Surveyor::Extend(std::span<const Record> sample) {
  const std::shared_ptr<const Layout> known = layout();
  Survey survey(*known);
  Tape tape;
  for (const Record& record : sample) {
    if (record.value && tape.Parse(*record.value)) survey.Add(tape.members());
  }
  std::vector<Candidate> candidates = survey.Candidates();

  const std::scoped_lock lock(mutex_);
  arrow::FieldVector columns = layout_->schema()->fields();
  Names names(columns);  // This also turns away what another thread has added meanwhile.
  std::vector<Candidate> chosen;
  for (Candidate& candidate : candidates) {
    if (layout_->fields() + std::ssize(chosen) >= most_fields_) break;
    if (names.Claim(ColumnName(candidate.path))) chosen.push_back(std::move(candidate));
  }
  if (chosen.empty()) return layout_;
  std::ranges::sort(chosen, {}, [](const Candidate& each) { return each.tally->order; });
  for (const auto& [path, tally] : chosen) {
    columns.push_back(MakeColumn(path, tally->BestForm(ColumnName(path) == time_column_)));
  }
  return layout_ = std::make_shared<Layout>(columns);
}

}  // namespace caravan::archive::intake
