#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "health/doctor/checks.h"
#include "health/doctor/exam.h"
#include "health/doctor/sessions.h"

namespace caravan::health::doctor {
namespace {

struct Limit {
  const char* setting;
  const char* limits;
  const char* fix;
};

constexpr auto kGreenplumLimits = std::to_array<Limit>({
    {"gp_workfile_limit_per_query", "the bytes that one query may spill on a segment",
     "# In kB; a tenth of a segment's free disk is usual.\n"
     "gpconfig -c gp_workfile_limit_per_query -v 104857600 && gpstop -u"},
    {"gp_workfile_limit_files_per_query", "the files that one query may spill to on a segment",
     "gpconfig -c gp_workfile_limit_files_per_query -v 100000 && gpstop -u"},
    {"gp_workfile_limit_per_segment", "the bytes that all queries may spill on a segment",
     "# In kB; half of a segment's free disk is usual. It takes a restart.\n"
     "gpconfig -c gp_workfile_limit_per_segment -v 524288000 && gpstop -r"},
});
constexpr auto kPostgresLimits = std::to_array<Limit>({
    {"temp_file_limit", "the bytes that one process may spill",
     "-- On each node, with a size that fits its free disk:\n"
     "ALTER SYSTEM SET temp_file_limit = '100GB';\nSELECT pg_reload_conf();"},
});

/// In bytes or files; 0 if there is none.
int64_t ReadLimit(Exam& exam, const char* setting) {
  const pg::Result limit = exam.Ask(R"(
      SELECT greatest(setting::numeric, 0)::bigint * CASE unit WHEN 'kB' THEN 1024 ELSE 1 END
      FROM pg_settings WHERE name = $1)",
                                    {setting});
  return limit.empty() ? 0 : limit[0].Int(0);
}

/// Whether `use` is worth a warning; if so, for a limit, `evidence` gets a sentence on it.
bool IsNear(int64_t use, int64_t limit, const char* setting, std::string& evidence) {
  constexpr int64_t kLargeSpill = int64_t{10} << 30;
  if (limit == 0) return use >= kLargeSpill;
  if (Ratio(use, limit) < 0.75) return false;
  evidence += fmt::format(" That is {} of {}.", Percent(Ratio(use, limit)), setting);
  return true;
}

}  // namespace

void CheckSpills(Exam& exam) {
  const std::vector<Spill> spills = exam.activity().ReadSpills(exam.server, exam.gaps);
  if (spills.empty()) return;
  const char* const of_bytes =
      exam.server.is_greenplum() ? kGreenplumLimits[0].setting : kPostgresLimits[0].setting;
  const char* const of_files = kGreenplumLimits[1].setting;
  const char* const of_segment = kGreenplumLimits[2].setting;
  const int64_t most_bytes = ReadLimit(exam, of_bytes);
  const int64_t most_files = ReadLimit(exam, of_files);
  const int64_t most_on_segment = ReadLimit(exam, of_segment);

  using ByNode = std::map<std::string, Spill>;
  std::map<const Session*, ByNode> by_query;
  ByNode by_node;
  for (const Spill& spill : spills) {
    for (Spill* sum : {&by_query[spill.session][spill.node], &by_node[spill.node]}) {
      *sum = {nullptr, spill.node, sum->bytes + spill.bytes, sum->files + spill.files};
    }
  }
  std::vector<Measure::Bar> queries;
  for (const auto& [session, nodes] : by_query) {
    std::vector<Spill> parts;
    for (const auto& [node, part] : nodes) parts.push_back(part);
    std::ranges::sort(parts, std::greater(), &Spill::bytes);
    Spill total;
    std::vector<std::string> places;
    for (const Spill& part : parts) {
      total.bytes += part.bytes;
      total.files += part.files;
      places.push_back(fmt::format("{} in {} on {}", Bytes(part.bytes), Count(part.files, "file"),
                                   exam.NameOf(part.node)));
    }
    std::string evidence = fmt::format(
        "It has spilled {}{}.",
        parts.size() > 1 ? fmt::format("{} in {}: ", Bytes(total.bytes), Count(total.files, "file"))
                         : "",
        Some(places));
    bool is_near = IsNear(parts.front().bytes, most_bytes, of_bytes, evidence);
    is_near |=
        IsNear(std::ranges::max(parts, {}, &Spill::files).files, most_files, of_files, evidence);
    const bool is_known = session != nullptr && !session->is_system;
    exam.Find(
        {.object = session != nullptr ? session->label() : "unseen sessions",
         .severity = WarningIf(is_near),
         .evidence = evidence + (is_known ? '\n' + Describe(*session) : ""),
         .fix = is_known ? HowToEnd(*session) : "Look again as a superuser, to see whose they are.",
         .weight = static_cast<double>(total.bytes)});
    queries.push_back({exam.findings.back().object, static_cast<double>(total.bytes)});
  }

  std::vector<Measure::Bar> bytes;
  std::vector<Measure::Bar> files;
  for (const auto& [node, total] : by_node) {
    bytes.push_back({exam.NameOf(node), static_cast<double>(total.bytes)});
    files.push_back({exam.NameOf(node), static_cast<double>(total.files)});
    std::string evidence = fmt::format("Its queries have spilled {} in {}.", Bytes(total.bytes),
                                       Count(total.files, "file"));
    if (most_on_segment == 0 || !IsNear(total.bytes, most_on_segment, of_segment, evidence))
      continue;
    exam.Find({.object = exam.NameOf(node),
               .severity = Severity::kWarning,
               .evidence = evidence,
               .fix = "Cancel the largest, or the limit will fail whichever query writes next.",
               .weight = static_cast<double>(total.bytes)});
  }
  exam.DrawLargest("Bytes by query", Measure::Unit::kBytes, queries);
  if (exam.server.kind == Kind::kPostgres) return;
  exam.DrawLargest("Bytes by node", Measure::Unit::kBytes, bytes);
  exam.DrawLargest("Files by node", Measure::Unit::kCount, files);
}

void CheckSpillLimits(Exam& exam) {
  const bool is_greenplum = exam.server.is_greenplum();
  const char* const off = is_greenplum ? "0" : "-1";
  const std::span<const Limit> limits =
      is_greenplum ? std::span<const Limit>(kGreenplumLimits) : kPostgresLimits;
  std::vector<std::string> names;
  for (const Limit& limit : limits) names.push_back(QuoteLiteral(limit.setting));
  const std::string chosen = fmt::format("name IN ({})", fmt::join(names, ", "));

  const NodeRows settings = exam.AskNodes({{"name", "setting"}, "pg_settings", chosen});
  for (const Limit& limit : limits) {
    std::vector<std::string> unset;
    bool is_set_somewhere = false;
    for (const NodeRow& row : settings) {
      if (row.Text(0) != limit.setting) continue;
      if (row.Text(1) == off) unset.push_back(exam.NameOf(row.node));
      is_set_somewhere |= row.Text(1) != off;
    }
    if (unset.empty()) continue;
    // On Greenplum one query fills every host's disks, and a full disk takes segments down.
    exam.Find({.object = limit.setting,
               .severity = WarningIf(is_greenplum),
               .evidence = fmt::format("Nothing limits {}: it is unset{}.", limit.limits,
                                       is_set_somewhere ? " on " + Some(unset) : ""),
               .fix = limit.fix});
  }
  for (const Override& entry : exam.ReadOverrides(chosen)) {
    if (entry.value != off) continue;
    exam.Find({.object = entry.name,
               .evidence = fmt::format("It is turned off for {}.", entry.holder),
               .fix = entry.ResetSql()});
  }
}

}  // namespace caravan::health::doctor
