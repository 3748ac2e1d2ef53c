#pragma once

// Citus's catalog: which tables are distributed, and where their shards are.

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "warehouse/postgres/catalog.h"

namespace caravan::citus {

struct Node {
  std::string host;
  std::string port;

  auto operator<=>(const Node&) const = default;
};

struct Shard {
  TableName name;
  int32_t lowest_hash = 0;
  int32_t highest_hash = 0;
  Node node;  // Of one active placement.

  bool operator==(const Shard&) const = default;
};

/// For each hash-distributed table, its shards in the order of their hashes.
using Shards = std::map<TableName, std::vector<Shard>>;

/// Reference tables, which are on every node, are neither.
enum class Spread : std::uint8_t { kHashed, kOneShard };

/// The shards of those of these tables, and of their partitions, that are spread so.
Shards ReadShards(pg::Connection& session, std::span<const TableName> tables,
                  Spread spread = Spread::kHashed);

/// For postgres::Dialect.
void ReadLayouts(pg::Connection& session, std::span<postgres::Draft> drafts);
void ReadSizes(pg::Connection& session, std::span<postgres::Draft> drafts);

/// Reaches the workers as the user reaches the coordinator.
class Workers {
 public:
  Workers(pg::Address coordinator, Job& job) : coordinator_(std::move(coordinator)), job_(job) {}

  /// Why not every node can be reached from here; empty if each can. It looks just once.
  const std::string& Obstacle();

  [[nodiscard]] pg::Connection Connect(const Node& node) const;

 private:
  pg::Address coordinator_;
  Job& job_;
  std::optional<std::string> obstacle_;
};

}  // namespace caravan::citus
