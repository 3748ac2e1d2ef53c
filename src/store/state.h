#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "store/commit.h"

namespace caravan::store {

/// Where a table's history stands at some version.
struct Head {
  std::string table;  // Its id.
  TableName name;
  Version version = 0;  // Of its latest entry.
  Version base = 0;     // The version that its latest snapshot shows,
  Version base_in = 0;  // and the commit that holds it, which is later after a rebase.
  int64_t links = 0;    // Entries of changes since.
  std::string producer;
  std::string stream;
  bool dropped = false;
  Version last_alive = 0;  // If it is dropped: its entry before that.

  /// As it was before any drop.
  [[nodiscard]] Head alive() const;
  bool operator==(const Head&) const = default;
};

/// The sum of the commits up to one.
struct State {
  Version version = 0;
  std::string commit;
  std::string site;
  Time time;
  Version floor = 0;                       // Earlier versions have expired.
  std::map<std::string, Head> tables;      // By id, the dropped ones too.
  std::map<TableName, std::string> names;  // The ids of those that are not dropped.
  std::map<std::string, Blob> schemas;
  std::map<std::string, Stream> streams;
  std::set<std::string> fenced;

  /// Throws Damage unless it follows on from here.
  void Apply(const Commit& next);
  /// Makes `names` agree with `tables`.
  void IndexNames();

  /// Null unless a table that is not dropped has just that name.
  [[nodiscard]] const Head* Find(const TableName& name) const;
};

/// The tables that --table and --exclude pick, by name; all if there is no --table. Each name and
/// pattern must match. A dropped table is picked only by its very name, as it was last.
std::vector<Head> Choose(const State& state, const std::vector<std::string>& tables,
                         const std::vector<std::string>& excluded);

}  // namespace caravan::store
