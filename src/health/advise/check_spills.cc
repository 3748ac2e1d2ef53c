// A step that does not fit in memory, and works on disk.

#include <fmt/format.h>

#include <algorithm>

#include "core/units.h"
#include "health/advise/check.h"

namespace caravan::health::advise {
namespace {

std::string Kilobytes(const Tree& amount) {
  return Bytes(static_cast<int64_t>(amount.number()) * 1024);
}

/// How it spilled; empty if it did not.
std::string Measured(const Step& step) {
  if (const Tree& memory = step["work_mem"]; memory["Workfile Spilling"].number() > 0) {
    const Tree& wanted = memory["Max Memory Wanted"];
    return fmt::format("spilled on {}{}",
                       Count(static_cast<int64_t>(memory["Workfile Spilling"].number()), "segment"),
                       wanted.empty() ? "" : ", and wanted " + Kilobytes(wanted));
  }
  if (step["Sort Space Type"] == "Disk") return "spilled " + Kilobytes(step["Sort Space Used"]);
  if (step["Disk Usage"].number() > 0) return "spilled " + Kilobytes(step["Disk Usage"]);
  if (step["Hash Batches"].number() > 1) {
    return fmt::format("spilled, in {} batches", step["Hash Batches"].text);
  }
  // A hash join's batches are named at its Hash.
  if (step.Is("Hash Join")) return {};
  double blocks = step["Temp Written Blocks"].number();
  for (const Step* child : step.children) blocks -= (*child)["Temp Written Blocks"].number();
  return blocks > 0 ? "spilled " + Bytes(static_cast<int64_t>(blocks) * 8192) : "";
}

std::string Expected(const Inquiry& inquiry, const Step& step) {
  constexpr double kRowOverhead = 24;
  const bool keeps_only_the_top = step.parent != nullptr && step.parent->Is("Limit");
  const bool holds_rows = step.Is("Hash") || step["Strategy"] == "Hashed" ||
                          (step.type() == "Sort" && !keeps_only_the_top);
  if (!holds_rows) return {};
  const double bytes = step.estimate.value_or(0) * (step["Plan Width"].number() + kRowOverhead);
  const int64_t memory = inquiry.catalog.WorkMemory();
  // A hash table may by default take twice work_mem.
  if (bytes <= 2 * static_cast<double>(memory)) return {};
  return fmt::format("will probably spill: it expects {}, and may use {}",
                     Bytes(static_cast<int64_t>(std::min(bytes, 1e18))), Bytes(memory));
}

}  // namespace

void CheckSpills(Inquiry& inquiry) {
  for (const Step& step : inquiry.steps) {
    const std::string how = step.is_measured() ? Measured(step) : Expected(inquiry, step);
    if (how.empty()) continue;
    inquiry.findings.push_back(
        {"spill", step.sources(), step.is_measured(),
         fmt::format("{}, over {}, {}.", step.label(), step.sources(), how),
         fmt::format("Give it fewer rows or columns, or raise {} for this query alone.",
                     inquiry.kind == Kind::kGreenplum ? "statement_mem" : "work_mem")});
  }
}

}  // namespace caravan::health::advise
