#include <map>

#include "health/doctor/checks.h"
#include "health/doctor/exam.h"

namespace caravan::health::doctor {

void CheckWraparound(Exam& exam) {
  constexpr int64_t kLimit = int64_t{1} << 31;
  constexpr int64_t kCritical = 1'500'000'000;
  struct Oldest {
    int64_t age = 0;
    std::string node;
    const char* of = "";
  };
  std::map<std::string, Oldest> databases;
  for (const NodeRow& row :
       exam.AskNodes({{"datname", "age(datfrozenxid)",
                       exam.server.version() >= 90500 ? "mxid_age(datminmxid)" : "0"},
                      "pg_database"})) {
    Oldest& oldest = databases[row.Text(0)];
    if (row.Int(1) > oldest.age) oldest = {row.Int(1), row.node, "transaction"};
    if (row.Int(2) > oldest.age) oldest = {row.Int(2), row.node, "multixact"};
  }
  // Up to these settings, autovacuum is not yet meant to step in.
  const int64_t warning = exam.Ask(R"(
      SELECT least(greatest(max(setting::bigint) * 5 / 4, 500000000), 1200000000)
      FROM pg_settings WHERE name ~ '^autovacuum_.*freeze_max_age$')")[0]
                              .Int(0);
  std::vector<Measure::Bar> bars;
  for (const auto& [name, oldest] : databases) {
    const double used = Ratio(oldest.age, kLimit);
    if (used >= 0.01) bars.push_back({name, 100 * used});
    if (oldest.age < warning) continue;
    exam.Find(
        {.object = "database " + name,
         .severity = oldest.age >= kCritical ? Severity::kCritical : Severity::kWarning,
         .evidence = fmt::format("Its oldest {} ID{} is {} old, {} of the way to where the "
                                 "server stops taking writes.",
                                 oldest.of, On(oldest.node), Count(oldest.age), Percent(used)),
         .fix = ToRunOn(exam.server.is_citus() ? oldest.node : "",
                        Comment(fmt::format("In the database {}, once its old transactions "
                                            "and slots are gone:",
                                            QuoteName(name))) +
                            "VACUUM FREEZE;"),
         .weight = used});
  }
  exam.DrawLargest("Share of the IDs used up", Measure::Unit::kPercent, bars);
}

void CheckPreparedTransactions(Exam& exam) {
  for (const NodeRow& row :
       exam.AskNodes({{"gid", "owner", "database",
                       "extract(epoch FROM clock_timestamp() - prepared)", "age(transaction)"},
                      "pg_prepared_xacts"})) {
    const std::string id = row.Text(0);
    const double seconds = Real(row, 3);
    const bool is_old = seconds >= Seconds(exam.options.idle_for);
    // A cluster prepares every commit of its own, and only its coordinator knows the outcome.
    const bool is_citus = id.starts_with("citus_");
    if (!is_old && (is_citus || exam.server.is_greenplum())) continue;
    const std::string where = "In the database " + QuoteName(row.Text(2));
    // Either outcome may be the wrong one, so neither can be pasted by accident.
    std::string fix =
        Comment(is_old ? "Ask its client how the transaction ended."
                       : "Wait: it may be committing.") +
        Comment(where + On(row.node) + ", one of these ends it:") +
        Comment(fmt::format("COMMIT PREPARED {};", QuoteLiteral(id))) +
        std::string(Trim(Comment(fmt::format("ROLLBACK PREPARED {};", QuoteLiteral(id)))));
    if (is_citus) {
      fix = Comment(where + ", on the node whose group is the first number in the ID:") +
            "SELECT recover_prepared_transactions();";
    } else if (exam.server.is_greenplum()) {
      fix = "Restart the coordinator, whose recovery settles it the same way on every segment.";
    }
    exam.Find({.object = id,
               .severity = WarningIf(is_old),
               .evidence = fmt::format("It was prepared by {} in {}{}, {} and {} ago. It keeps its "
                                       "locks and holds back vacuum, even across restarts.",
                                       row.Text(1), row.Text(2), On(row.node), Duration(seconds),
                                       Count(row.Int(4), "transaction")),
               .fix = fix,
               .weight = seconds});
  }
}

void CheckSlots(Exam& exam) {
  constexpr int64_t kCritical = int64_t{16} << 30;
  const char* const kept =
      exam.server.version() < 100000
          ? "pg_xlog_location_diff(CASE WHEN pg_is_in_recovery() THEN "
            "pg_last_xlog_replay_location() ELSE pg_current_xlog_location() END, restart_lsn)"
          : "pg_wal_lsn_diff(CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() "
            "ELSE pg_current_wal_lsn() END, restart_lsn)";
  std::vector<Measure::Bar> bars;
  for (const NodeRow& row : exam.AskNodes(
           {{"slot_name", "slot_type", "database", kept, "greatest(age(xmin), age(catalog_xmin))",
             exam.server.version() >= 130000 ? "wal_status" : "''"},
            "pg_replication_slots",
            "NOT active"})) {
    const std::string name = row.Text(0);
    const int64_t bytes = std::max<int64_t>(row.Int(3), 0);
    std::string fix = ToRunOn(
        row.node,
        Comment(name.starts_with("caravan_") ? "Start its caravan replicate again; or, for good:"
                                             : "Start its reader again; or, for good:") +
            fmt::format("SELECT pg_drop_replication_slot({});", QuoteLiteral(name)));
    if (exam.server.is_greenplum() && name == "internal_wal_replication_slot") {
      fix = row.node.empty() ? "gpinitstandby -n" : "gprecoverseg -a";
    }
    exam.Find({.object = name,
               .severity = bytes >= kCritical ? Severity::kCritical : Severity::kWarning,
               .evidence = fmt::format(
                   "Nothing reads this {} slot{}{}. It {}{}.", row.Text(1),
                   Clause(" of {}", row.Text(2)), On(row.node),
                   row.Text(5) == "lost" ? "has lost WAL that its reader needs"
                                         : fmt::format("keeps {} of WAL on disk", Bytes(bytes)),
                   row.Int(4) > 0 ? ", and holds back vacuum by " + Count(row.Int(4), "transaction")
                                  : ""),
               .fix = fix,
               .weight = static_cast<double>(bytes)});
    if (bytes > 0) bars.push_back({name + On(row.node), static_cast<double>(bytes)});
  }
  exam.DrawLargest("WAL kept", Measure::Unit::kBytes, bars);
}

}  // namespace caravan::health::doctor
