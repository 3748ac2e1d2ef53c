#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "pg/connection.h"

namespace caravan::postgres {

/// The table `caravan.objects`: which schemas, views, types and functions of a target came from a
/// restore, and in what state. Whatever it does not list is the target's own.
class Ledger {
 public:
  struct Entry {
    std::string shape;       // How it was made.
    std::string dress;       // Its comment, owner and grants.
    int64_t generation = 0;  // That a materialized view was last filled for.

    bool operator==(const Entry&) const = default;
  };

  /// Reads it, if it is there.
  explicit Ledger(pg::Connection& session);

  /// As it was read. Null if the key is not listed.
  [[nodiscard]] const Entry* Find(const std::string& key) const;
  /// Makes the table if need be. Call it outside a transaction, before Record().
  void Open();
  void Record(const std::string& key, const Entry& entry);

 private:
  pg::Connection& session_;
  bool exists_;
  std::map<std::string, Entry> entries_;
};

}  // namespace caravan::postgres
