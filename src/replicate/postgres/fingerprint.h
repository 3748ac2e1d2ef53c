#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/change_set.h"
#include "pg/log_stream.h"
#include "replicate/postgres/survey.h"

namespace caravan::replicate::wal {

/// Enough of some Facts to tell whether later ones only add to them.
struct Digest {
  uint32_t last = 0;
  uint64_t hash = 0;

  static Digest Of(const Facts& facts);
  [[nodiscard]] bool IsKeptBy(const Facts& later) const;
};

/// What is stored with a table, so that DDL is understood however long ago it was.
struct Fingerprint {
  uint32_t oid = 0;
  TableName picked_as;  // Its last name that the user's choice matched.
  pg::Lsn since = 0;    // Its snapshot has each transaction whose commit begins before this.
  std::vector<std::string> key;
  std::string key_id;
  int attributes = 0;
  std::string attributes_stamp;
  Digest storage;
  Digest lineage;
  std::map<uint32_t, Digest> types;

  static Fingerprint Of(const Found& table, TableName picked_as, pg::Lsn since);
  static Fingerprint Unpack(const std::string& text);
  [[nodiscard]] std::string Pack() const;

  [[nodiscard]] ChangeSet kind() const;
};

/// The numbers of a table's columns, by each name that the stream may still use for them.
using ColumnNames = std::map<std::string, int>;
ColumnNames NamesOf(const Table& table);

/// Why the stream cannot take a table from `before` to `after`, and so it must be copied again;
/// empty if it can. Adds the new names to `names`.
std::string ExplainGap(const Fingerprint& print, const Table& before, const Found& found,
                       const Table& after, ColumnNames& names);

}  // namespace caravan::replicate::wal
