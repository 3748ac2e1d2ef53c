#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "changes/packing.h"
#include "replicate/journal.h"
#include "replicate/kafka/options.h"

namespace caravan::replicate {

/// Null if the journal has no table of that name.
Track* FindTrack(const Journal& journal, const TableName& name);

/// The database that has the definitions and the first rows of the tables.
class Base {
 public:
  Base(const KafkaOptions& options, Job& job) : options_(options), job_(job) {}

  /// As it is now. nullopt if there is no such table, or no such database was given.
  std::optional<Table> Describe(const TableName& name);
  /// The table that a message's `name` stands for: as it is spelled or in small letters, in its
  /// schema or else on the search path.
  std::optional<TableName> Find(const TableName& name);

  struct Copied {
    Track* track;
    bool has_rows;
  };
  /// Adds those of the chosen tables that the journal lacks, with their rows as of one moment.
  /// With `again`, the others start over from theirs.
  std::vector<Copied> Copy(const warehouse::TableChoice& choice, bool again, Journal& journal);

 private:
  std::unique_ptr<warehouse::Warehouse> Connect();

  const KafkaOptions& options_;
  Job& job_;
};

/// Which keys a table's base had, for while messages may be older than it.
class BaseKeys {
 public:
  enum class Fate : std::uint8_t { kNotThere, kThere, kRemoved };

  BaseKeys(const Track& track, const std::vector<std::string>& key, Journal& journal, Job& job);

  void Remove(std::span<const pg::Cell> key) { removed_.insert(Hash(key)); }
  /// The first call reads the keys from the store.
  Fate FateOf(std::span<const pg::Cell> key);

 private:
  uint64_t Hash(std::span<const pg::Cell> key);
  std::vector<uint64_t> Load();

  std::string table_;
  std::vector<std::string> key_;
  changes::KeyMaker maker_;
  Journal& journal_;
  Job& job_;
  std::string packed_;
  std::optional<std::vector<uint64_t>> hashes_;
  std::unordered_set<uint64_t> removed_;
};

}  // namespace caravan::replicate
