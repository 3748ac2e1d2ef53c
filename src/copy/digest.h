#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/source.h"
#include "warehouse/warehouse.h"

namespace caravan::copy {

/// How many bits the hash of a row or key has.
inline constexpr int kHashBits = 60;

/// The rows whose key hashes to one of `buckets` in its lowest `bits`. By default, all.
struct Scope {
  int bits = 0;
  std::vector<int64_t> buckets{0};
};

/// Equal for equal sets of rows. Hashes are summed, since exclusive-or would cancel pairs.
struct Tally {
  int64_t rows = 0;
  uint64_t sum = 0;

  bool operator==(const Tally&) const = default;
};

struct HashedRow {
  int64_t key_hash = 0;
  int64_t hash = 0;
  std::vector<std::optional<std::string>> cells;
  std::vector<uint64_t> cell_hashes;
};

/// What to hash of one side's rows.
struct Shape {
  std::vector<size_t> columns;     // Those compared, in an order that both sides share.
  std::vector<std::string> types;  // For each, the type to compare it as.
  std::vector<size_t> key;         // Indices into `columns`.
};

/// Sums up one side's rows. Only digests of one kind can be compared.
class Digest {
 public:
  virtual ~Digest() = default;

  /// A tally for each value of the lowest `bits` of the key's hash.
  virtual std::map<int64_t, Tally> Buckets(const Scope& scope, int bits) = 0;
  /// Up to `most` rows.
  virtual std::vector<HashedRow> Rows(const Scope& scope, int64_t most) = 0;
};

/// Hashes on the server, and moves only the sums.
std::unique_ptr<Digest> DigestOnServer(warehouse::TableSource& source, const Shape& shape);

/// Reads the rows and hashes them here. `open` gives the source anew for each pass.
std::unique_ptr<Digest> DigestHere(std::function<std::shared_ptr<Source>()> open, Shape shape,
                                   Job& job);

}  // namespace caravan::copy
