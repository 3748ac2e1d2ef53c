// A partitioned table that is filtered, and still read whole.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "health/advise/check.h"

namespace caravan::health::advise {
namespace {

constexpr int64_t kVarchar = 1043;

void Judge(Inquiry& inquiry, const query::Relation& table, const std::string& conditions) {
  if (table.partitions < 2 || conditions.empty()) return;
  std::vector<Reference> uses = References(conditions);
  std::erase_if(uses,
                [&](const Reference& use) { return !table.partition_key.contains(use.column); });
  const bool is_hidden = !uses.empty() && std::ranges::none_of(uses, [&](const Reference& use) {
    // The server shows varchar as cast to text, which changes nothing.
    const bool is_changed = use.is_cast_to_text && table.columns.at(use.column) != kVarchar;
    return (use.is_compared && !is_changed) || use.is_not_null;
  });
  const std::string key = fmt::to_string(fmt::join(table.partition_key, ", "));
  const char* const why =
      is_hidden      ? "the condition has the key inside a function or a cast"
      : uses.empty() ? "no condition is on the key"
                     : "the condition on the key fits them all, or its value is not known in time";
  inquiry.findings.push_back(
      {"unpruned-partitions", table.root, is_hidden,
       fmt::format("All {} partitions of {} are read: {}. It is {:.200}.", table.partitions,
                   table.root, why, conditions),
       fmt::format("Compare the partition key ({}) itself with constants of its own type: for a "
                   "year or a day, give the range.",
                   key)});
}

/// The scans that feed an Append, some of them through a sort, an aggregate or another Append.
void FindScans(const Step& step, std::vector<const Step*>& scans) {
  if (step.is_measured() && step.loops() == 0) return;
  if (!step.table().empty()) {
    scans.push_back(&step);
  } else if (step.Is("Append") || step.children.size() == 1) {
    for (const Step* child : step.children) FindScans(*child, scans);
  }
}

void CheckAppend(Inquiry& inquiry, const Step& append) {
  std::vector<const Step*> scans;
  FindScans(append, scans);
  const query::Relation* const table = scans.empty() ? nullptr : inquiry.TableOf(*scans.front());
  if (table == nullptr) return;
  std::set<std::string> read;
  for (const Step* scan : scans) read.insert(scan->table());
  const query::Relation* const last = inquiry.TableOf(*scans.back());
  if (last != nullptr && last->root == table->root && std::ssize(read) == table->partitions) {
    Judge(inquiry, *table, scans.front()->conditions());
  }
}

/// GPORCA has one scan for all partitions, after a step that says how many it selected.
void CheckSelector(Inquiry& inquiry, const Step& selector) {
  const std::string& selected = selector["Partitions selected"].text;
  const std::string count = selected.substr(0, selected.find(' '));
  if (selector.parent == nullptr || selected != fmt::format("{0} (out of {0})", count)) return;
  for (const Step& scan : selector.parent->subtree()) {
    if (scan["Relation Name"] != selector["Relation"].text) continue;
    if (const query::Relation* table = inquiry.TableOf(scan))
      Judge(inquiry, *table, scan.conditions());
  }
}

}  // namespace

void CheckPartitions(Inquiry& inquiry) {
  for (const Step& step : inquiry.steps) {
    if (step.Is("Append")) CheckAppend(inquiry, step);
    if (step.Is("Partition Selector")) CheckSelector(inquiry, step);
  }
}

}  // namespace caravan::health::advise
