#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "pg/log_stream.h"

namespace caravan::replicate::wal {

/// Which log a position is in.
struct History {
  std::string system;
  int64_t timeline = 0;
  std::string database;

  bool operator==(const History&) const = default;
};

/// What a stream from PostgreSQL keeps in each commit.
struct Position {
  History history;
  std::string slot;
  std::string publication;
  /// The store has each transaction whose commit begins before this. 0 until the slot is in use.
  pg::Lsn lsn = 0;
  /// With `lsn` 0: there was no such slot, so one that is there now was made for this stream.
  bool is_making_slot = false;
  std::set<uint32_t> stale;  // The OIDs of tables whose changes have been passed over.

  /// An empty text is that of a new stream.
  static Position Unpack(const std::string& text);
  [[nodiscard]] std::string Pack() const;
};

/// The name of a slot's stream in a store.
std::string StreamOf(const std::string& slot);
bool IsPostgresStream(const std::string& stream);

}  // namespace caravan::replicate::wal
