// The layouts are those of "Database Page Layout" in PostgreSQL's manual.

#include "pg/heap_decoder.h"

#include <utility>

#include "pg/big_endian.h"
#include "pg/codec.h"

namespace caravan::pg {
namespace {

constexpr size_t kPageHeaderBytes = 24;
constexpr size_t kFlagsAt = 10;
constexpr size_t kPointersEndAt = 12;
constexpr size_t kRowsStartAt = 14;
constexpr size_t kSizeAndVersionAt = 18;
constexpr size_t kLayoutVersion = 4;
constexpr unsigned kAllVisible = 4;
/// The other line pointers are unused, dead, or lead to a newer version that has one of its own.
constexpr unsigned kNormalPointer = 1;

constexpr size_t kRowHeaderBytes = 23;
constexpr size_t kAttributeCountAt = 18;
constexpr size_t kRowFlagsAt = 20;
constexpr size_t kValuesStartAt = 22;
constexpr unsigned kHasNulls = 1;

constexpr size_t kToastPointerBytes = 18;

template <typename T>
T Little(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

size_t Align(size_t at, size_t alignment) { return (at + alignment - 1) & ~(alignment - 1); }

/// Where a value lies in its row. Past the row's end if that is damaged.
struct Extent {
  size_t start;
  size_t end;
  bool is_plain = true;  // Neither compressed nor out of line.
};

[[gnu::always_inline]] inline Extent Locate(std::span<const char> tuple, size_t at,
                                            const HeapAttribute& attribute) {
  constexpr Extent kDamaged{0, SIZE_MAX};
  if (attribute.length > 0) {
    at = Align(at, attribute.alignment);
    return {at, at + attribute.length};
  }
  if (at >= tuple.size()) return kDamaged;
  // An odd first byte is a whole header, which needs no padding before it.
  const auto first = static_cast<uint8_t>(tuple[at]);
  if (first == 1) return {at, at + kToastPointerBytes, false};
  if (first % 2 == 1) return {at + 1, at + first / 2};
  at = Align(at, attribute.alignment);
  if (at + 4 > tuple.size()) return kDamaged;
  const auto header = Little<uint32_t>(&tuple[at]);
  return header / 4 < 4 ? kDamaged : Extent{at + 4, at + header / 4, header % 4 == 0};
}

template <typename T>
void SwapInPlace(std::span<const Cell> cells) {
  for (const Cell cell : cells) {
    // The page is the decoder's to overwrite.
    if (!IsNull(cell)) Store(Little<T>(&cell.front()), const_cast<char*>(&cell.front()));
  }
}

/// A stored numeric packs its sign, scale and weight into one or two words.
char* WriteNumeric(Cell stored, char* out) {
  constexpr unsigned kSpecial = 0xc000;
  constexpr unsigned kShort = 0x8000;
  if (stored.size() < 2) ThrowGarbled();
  const unsigned word = Little<uint16_t>(&stored.front());
  unsigned sign = word & kSpecial;
  unsigned scale = 0;
  int weight = 0;
  size_t digits = 2;
  if (sign == kShort) {
    sign = (word & 0x2000) * 2;
    scale = word >> 7 & 0x3f;
    weight = static_cast<int>(word & 0x3f) - static_cast<int>(word & 0x40);
  } else if (sign == kSpecial) {
    sign = word & 0xf000;
    digits = stored.size();
  } else {
    if (stored.size() < 4) ThrowGarbled();
    scale = word & 0x3fff;
    weight = Little<int16_t>(&stored[2]);
    digits = 4;
  }
  out = Store(static_cast<uint16_t>((stored.size() - digits) / 2), out);
  out = Store(static_cast<int16_t>(weight), out);
  out = Store(static_cast<uint16_t>(sign), out);
  out = Store(static_cast<uint16_t>(scale), out);
  for (; digits + 2 <= stored.size(); digits += 2)
    out = Store(Little<uint16_t>(&stored[digits]), out);
  return out;
}

void RewriteNumerics(std::span<Cell> cells, std::vector<char>& room) {
  constexpr size_t kLongerHeaderBytes = 8;
  size_t bytes = 0;
  for (const Cell cell : cells) bytes += cell.size() + kLongerHeaderBytes;
  if (room.size() < bytes) room.resize(bytes);
  char* out = room.data();
  for (Cell& cell : cells) {
    if (IsNull(cell)) continue;
    char* const start = std::exchange(out, WriteNumeric(cell, out));
    cell = Cell(start, out);
  }
}

}  // namespace

std::optional<Storage> StorageOf(uint32_t type_oid) {
  switch (type_oid) {
    case 16:    // boolean
    case 17:    // bytea
    case 25:    // text
    case 114:   // json
    case 1042:  // character
    case 1043:  // character varying
    case 2950:  // uuid
      return Storage::kSame;
    case 20:    // bigint
    case 21:    // smallint
    case 23:    // integer
    case 700:   // real
    case 701:   // double precision
    case 1082:  // date
    case 1083:  // time
    case 1114:  // timestamp
    case 1184:  // timestamptz
      return Storage::kLittleEndian;
    case 1700:
      return Storage::kNumeric;
    default:
      return std::nullopt;
  }
}

HeapDecoder::HeapDecoder(std::vector<HeapAttribute> attributes, std::vector<Type> types)
    : attributes_(std::move(attributes)), types_(std::move(types)), cells_(types_.size()) {
  while (attributes_.back().column < 0) attributes_.pop_back();
}

bool HeapDecoder::Add(std::span<char> page) {
  if (page.size() < kPageHeaderBytes) return false;
  if (Little<uint16_t>(&page[kRowsStartAt]) == 0) return true;  // It has never been used.
  // With the other byte order, the size and version do not match.
  if (Little<uint16_t>(&page[kSizeAndVersionAt]) != page.size() + kLayoutVersion ||
      (Little<uint16_t>(&page[kFlagsAt]) & kAllVisible) == 0) {
    return false;
  }
  const size_t pointers_end = Little<uint16_t>(&page[kPointersEndAt]);
  if (pointers_end > page.size()) return false;
  if (const size_t most = rows_ + pointers_end / 4; cells_.front().size() < most) {
    for (auto& column : cells_) column.resize(most + most / 4);
  }
  int64_t row = rows_;
  for (size_t at = kPageHeaderBytes; at + 4 <= pointers_end; at += 4) {
    const auto pointer = Little<uint32_t>(&page[at]);
    if ((pointer >> 15 & 3) != kNormalPointer) continue;
    const size_t start = pointer & 0x7fff;
    const size_t size = pointer >> 17;
    if (size < kRowHeaderBytes || start + size > page.size() ||
        !AddRow(page.subspan(start, size), row++)) {
      return false;
    }
  }
  rows_ = row;
  return true;
}

bool HeapDecoder::AddRow(std::span<const char> tuple, int64_t row) {
  const size_t stored = Little<uint16_t>(&tuple[kAttributeCountAt]) & 0x7ff;
  const bool has_nulls = (Little<uint16_t>(&tuple[kRowFlagsAt]) & kHasNulls) != 0;
  size_t at = static_cast<uint8_t>(tuple[kValuesStartAt]);
  if (at > tuple.size() || at < kRowHeaderBytes + (has_nulls ? (stored + 7) / 8 : 0)) return false;
  size_t number = 0;
  for (const HeapAttribute& attribute : attributes_) {
    Cell cell = kNull;
    bool is_plain = true;
    if (number >= stored) {
      is_plain = !attribute.has_missing_value;
    } else if (!has_nulls || (tuple[kRowHeaderBytes + number / 8] >> number % 8 & 1) != 0) {
      const Extent extent = Locate(tuple, at, attribute);
      if (extent.end > tuple.size()) return false;
      cell = Cell(tuple.data() + extent.start, extent.end - extent.start);
      is_plain = extent.is_plain;
      at = extent.end;
    }
    ++number;
    if (attribute.column < 0) continue;
    if (!is_plain) return false;
    cells_[attribute.column][row] = cell;
  }
  return true;
}

bool HeapDecoder::is_full() const {
  constexpr int64_t kFewestRows = 256;
  return rows_ >= kFewestRows && rows_ * std::ssize(cells_) * int64_t{sizeof(Cell)} >= kBatchBytes;
}

Batch HeapDecoder::Take() {
  Batch batch{.rows = std::exchange(rows_, 0)};
  batch.columns.resize(types_.size());
  for (const HeapAttribute& attribute : attributes_) {
    if (attribute.column < 0) continue;
    const auto cells = std::span(cells_[attribute.column]).first(batch.rows);
    if (attribute.storage == Storage::kNumeric) RewriteNumerics(cells, numerics_);
    if (attribute.storage == Storage::kLittleEndian) {
      if (attribute.length == 2) SwapInPlace<uint16_t>(cells);
      if (attribute.length == 4) SwapInPlace<uint32_t>(cells);
      if (attribute.length == 8) SwapInPlace<uint64_t>(cells);
    }
    batch.columns[attribute.column] = types_[attribute.column].FromBinary(cells);
  }
  return batch;
}

}  // namespace caravan::pg
