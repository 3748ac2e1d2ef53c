#include "replicate/postgres/slot.h"

#include <fmt/format.h>

#include "replicate/capture.h"

namespace caravan::replicate::wal {

using namespace std::chrono_literals;

std::optional<Slot> FindSlot(pg::Connection& session, const std::string& name) {
  // Older servers lack the columns that say so.
  const pg::Result found = session.Query(R"(
    SELECT database, plugin, active_pid,
           to_jsonb(s)->>'wal_status' = 'lost' OR to_jsonb(s)->>'invalidation_reason' IS NOT NULL,
           confirmed_flush_lsn, pg_catalog.pg_current_wal_lsn() - restart_lsn
    FROM pg_catalog.pg_replication_slots s WHERE slot_name = $1)",
                                         {name});
  if (found.empty()) return std::nullopt;
  const pg::Row row = found[0];
  return Slot{row.Text(0), row.Text(1), row.Int(2), row.Bool(3), pg::ParseLsn(row.Text(4)),
              row.Int(5)};
}

std::optional<Slot> FindIdleSlot(pg::Connection& session, const std::string& name, Job& job) {
  for (int looks = 0;; ++looks, job.Sleep(50ms)) {
    auto slot = FindSlot(session, name);
    if (!slot || slot->holder == 0) return slot;
    if (looks < 60) continue;
    throw Error(
        fmt::format("the slot {} is in use by process {} of the source", name, slot->holder),
        "look for another replicate into this store");
  }
}

void DropSlot(pg::Connection& session, const std::string& name) {
  session.Query("SELECT pg_catalog.pg_drop_replication_slot($1)", {name});
}

pg::Connection ConnectToLog(pg::Address address, const Job& job) {
  address.replication = true;
  pg::Connection log(address, job.stop_token());
  log.Execute("SET search_path = pg_catalog");
  log.Execute("SET lock_timeout = 0");
  return log;
}

History Identify(pg::Connection& log) {
  const pg::Result system = log.Execute("IDENTIFY_SYSTEM");
  return {system[0].Text(0), system[0].Int(1), system[0].Text(3)};
}

SlotStart MakeSlot(const pg::Address& address, const std::string& name, const Job& job) {
  pg::Connection log = ConnectToLog(address, job);
  const pg::Result made = log.Execute(
      fmt::format("CREATE_REPLICATION_SLOT {} LOGICAL pgoutput EXPORT_SNAPSHOT",
                  name.empty() ? "caravan_copy_" + RandomId() + " TEMPORARY" : QuoteName(name)));
  return {std::move(log), pg::ParseLsn(made[0].Text(1)), made[0].Text(2)};
}

void RequireContinuity(pg::Connection& session, const History& history, const Position& position) {
  const auto refuse = [](const std::string& message) {
    throw Refusal(message,
                  "nothing was skipped. To start afresh from this source, run the command with "
                  "--drop and then without: each table is copied again, and the store keeps its "
                  "versions");
  };
  const History& stored = position.history;
  const std::string stands = pg::FormatLsn(position.lsn);
  if (history.system != stored.system) {
    throw Refusal(
        fmt::format(
            "the source has another history: it is system {}, and the store follows system {}",
            history.system, stored.system),
        fmt::format(
            "give another server its own --store. If this one replaces the old, drop the slot {} "
            "there, and run this with --drop and then without: the targets get this one's rows",
            position.slot));
  }
  if (history != stored) {
    refuse(fmt::format(
        "the source has another history: it is database {} of system {} on timeline {}, and the "
        "store follows database {} of system {} on timeline {}",
        history.database, history.system, history.timeline, stored.database, stored.system,
        stored.timeline));
  }
  const std::string end = session.Query("SELECT pg_catalog.pg_current_wal_lsn()")[0].Text(0);
  if (pg::ParseLsn(end) < position.lsn) {
    refuse(fmt::format("the source has another history: its log ends at {}, and the store is at {}",
                       end, stands));
  }
  const auto slot = FindSlot(session, position.slot);
  if (!slot || slot->is_invalid) {
    refuse(fmt::format("the slot {} {}, so the changes since {} are lost", position.slot,
                       slot ? "was invalidated" : "is gone", stands));
  }
  if (slot->confirmed > position.lsn || slot->plugin != "pgoutput" ||
      slot->database != stored.database) {
    refuse(fmt::format(
        "the slot {} is at {} and the store at {}: it was recreated or advanced, or the store is "
        "an old copy, so the changes between are lost",
        position.slot, pg::FormatLsn(slot->confirmed), stands));
  }
}

pg::Lsn MarkLog(pg::Connection& session) {
  // The server decodes only what it has flushed, which an asynchronous commit need not be yet.
  return pg::ParseLsn(session
                          .Execute(R"(SET LOCAL synchronous_commit = local;
      SELECT pg_catalog.pg_logical_emit_message(true, 'caravan', ''))")[0]
                          .Text(0));
}

}  // namespace caravan::replicate::wal
