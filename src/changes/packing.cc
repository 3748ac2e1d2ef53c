#include "changes/packing.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>

#include "changes/fold.h"
#include "changes/matching.h"
#include "changes/passes.h"

namespace caravan::changes {
namespace {

// A cell starts with its length if that is below these.
constexpr uint8_t kLongTag = 253;
constexpr uint8_t kNullTag = 254;
constexpr uint8_t kAbsentTag = 255;

}  // namespace

void Pack(std::span<const pg::Cell> cells, std::string& out) {
  size_t size = out.size();
  const size_t start = size;
  for (const pg::Cell cell : cells) {
    size += 1 + cell.size() + (cell.size() < kLongTag ? 0 : sizeof(uint32_t));
  }
  out.resize(size);
  char* next = out.data() + start;
  for (const pg::Cell cell : cells) {
    if (pg::IsNull(cell) || IsAbsent(cell)) {
      *next++ = static_cast<char>(pg::IsNull(cell) ? kNullTag : kAbsentTag);
      continue;
    }
    *next++ = static_cast<char>(std::min<size_t>(cell.size(), kLongTag));
    if (cell.size() >= kLongTag) {
      const auto length = static_cast<uint32_t>(cell.size());
      next = pg::Append({reinterpret_cast<const char*>(&length), sizeof length}, next);
    }
    next = pg::Append(cell, next);
  }
}

void Unpack(std::string_view packed, std::vector<pg::Cell>& cells) {
  cells.clear();
  for (const char* next = packed.begin(); next != packed.end();) {
    uint32_t length = static_cast<uint8_t>(*next++);
    if (length > kLongTag) {
      cells.push_back(length == kNullTag ? pg::kNull : kAbsent);
      continue;
    }
    if (length == kLongTag) {
      std::memcpy(&length, next, sizeof length);
      next += sizeof length;
    }
    cells.emplace_back(next, length);
    next += length;
  }
}

uint64_t HashOf(std::string_view packed, uint64_t seed) {
  return XXH3_64bits_withSeed(packed.data(), packed.size(), seed);
}

KeyMaker::KeyMaker(const Table& table, const ChangeSet& kind) {
  if (kind.mode == ChangeSet::Mode::kKeyless) {
    places_ = FirstPlaces(table.columns.size());
    return;
  }
  for (const std::string& name : kind.key) {
    places_.push_back(table.Require(name));
    respellers_.push_back(RespellerOf(pg::Type(table.columns[places_.back()].base_type)));
  }
  if (std::ranges::count(respellers_, nullptr) == std::ssize(respellers_)) respellers_.clear();
}

void KeyMaker::Make(std::span<const pg::Cell> cells, std::string& out) const {
  out.clear();
  if (respellers_.empty()) return Pack(cells, out);
  for (size_t i = 0; i < cells.size(); ++i) {
    if (respellers_[i] == nullptr || pg::IsNull(cells[i])) {
      Pack(cells.subspan(i, 1), out);
    } else {
      Pack(std::array<pg::Cell, 1>{respellers_[i](cells[i])}, out);
    }
  }
}

}  // namespace caravan::changes
