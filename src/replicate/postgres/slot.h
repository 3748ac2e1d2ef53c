#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "replicate/postgres/position.h"

namespace caravan::replicate::wal {

struct Slot {
  std::string database;
  std::string plugin;
  int64_t holder = 0;  // The process that is using it.
  bool is_invalid = false;
  pg::Lsn confirmed = 0;
  int64_t retained = 0;  // Bytes of log that the server keeps for it.
};

std::optional<Slot> FindSlot(pg::Connection& session, const std::string& name);
/// The same, once the sender of a run that was killed has let go. Throws if it stays in use.
std::optional<Slot> FindIdleSlot(pg::Connection& session, const std::string& name, Job& job);
void DropSlot(pg::Connection& session, const std::string& name);

/// A session for replication commands, which spells values as a snapshot's sessions do.
pg::Connection ConnectToLog(pg::Address address, const Job& job);
History Identify(pg::Connection& log);

/// The moment at which a slot begins. The snapshot lasts until `log` is closed.
struct SlotStart {
  pg::Connection log;
  pg::Lsn lsn = 0;
  std::string snapshot;
};

/// Waits for the transactions that are under way. With no `name`, the slot ends with the session.
SlotStart MakeSlot(const pg::Address& address, const std::string& name, const Job& job);

/// Throws Refusal unless the slot will give just what follows `position`.
void RequireContinuity(pg::Connection& session, const History& history, const Position& position);

/// A position after every commit so far, which the stream is sure to reach soon.
pg::Lsn MarkLog(pg::Connection& session);

}  // namespace caravan::replicate::wal
