#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/batch.h"
#include "pg/type.h"

namespace caravan::pg {

/// How a value on a page differs from its binary form.
enum class Storage : std::uint8_t {
  kSame,
  kLittleEndian,
  kNumeric,
};

/// nullopt for a type whose stored form is not known here.
std::optional<Storage> StorageOf(uint32_t type_oid);

/// A row of pg_attribute, dropped or not.
struct HeapAttribute {
  int length = 0;  // -1 if it varies.
  int alignment = 1;
  /// Rows from before it was added have a value that is not on their page.
  bool has_missing_value = false;
  int column = -1;  // Its place in a batch, if it is wanted.
  Storage storage = Storage::kSame;
};

/// Turns heap pages of a little-endian server that aligns to 8 bytes into batches. One for each
/// thread.
class HeapDecoder {
 public:
  /// `attributes` are in the table's order, and each of `types` is the column of just one.
  HeapDecoder(std::vector<HeapAttribute> attributes, std::vector<Type> types);

  /// Takes all rows of a page, or returns false and takes none: unless it is marked all-visible,
  /// and each wanted value is on it, uncompressed. The page must last until Take(), which
  /// overwrites it.
  bool Add(std::span<char> page);
  /// Whether it is time to Take().
  [[nodiscard]] bool is_full() const;
  Batch Take();

 private:
  bool AddRow(std::span<const char> tuple, int64_t row);

  std::vector<HeapAttribute> attributes_;
  std::vector<Type> types_;
  std::vector<std::vector<Cell>> cells_;  // By column.
  std::vector<char> numerics_;
  int64_t rows_ = 0;
};

}  // namespace caravan::pg
