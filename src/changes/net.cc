#include "changes/net.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>

#include "changes/fold.h"

namespace caravan::changes {
namespace {

using Mode = ChangeSet::Mode;

enum class Before : std::uint8_t { kUnknown, kMissing, kThere };

Before BeforeOf(Action action) {
  if (action == Action::kInsert) return Before::kMissing;
  return action == Action::kUpdate || action == Action::kDelete ? Before::kThere : Before::kUnknown;
}

struct KeyHash {
  using is_avalanching = std::true_type;  // NOLINT(readability-identifier-naming): Boost's name.
  size_t operator()(std::string_view key) const { return HashOf(key); }
};

}  // namespace

struct Net::Slot {
  std::string_view key;
  std::string_view row;
  std::string_view donor;
  int64_t number = 0;  // A keyless row's count, or a key group's level.
  uint32_t next = 0;   // In a key group: the slot of another row, counted from 1.
  Before before = Before::kUnknown;
  bool present = false;
  bool has_absent = false;
  bool unchanged = false;

  [[nodiscard]] Action action() const {
    if (before == Before::kThere) return present ? Action::kUpdate : Action::kDelete;
    if (before == Before::kMissing) return Action::kInsert;
    return present ? Action::kUpsert : Action::kDiscard;
  }
};

/// In the order in which their keys first came, which tends to be the table's own.
struct Net::Slots {
  std::deque<Slot> firsts;
  std::deque<Slot> others;  // Of key groups.
  boost::unordered_flat_map<std::string_view, Slot*, KeyHash> by_key;
  std::vector<std::unique_ptr<char[]>> blocks;
  std::span<char> room;
  int64_t bytes = 0;

  std::string_view Keep(std::string_view text) {
    if (text.size() > room.size()) {
      const auto size =
          std::max<size_t>(text.size(), std::clamp<int64_t>(bytes / 4, 1024, 1 << 20));
      room = {blocks.emplace_back(std::make_unique_for_overwrite<char[]>(size)).get(), size};
      bytes += std::ssize(room);
    }
    const std::string_view kept(room.data(), pg::Append(text, room.data()));
    room = room.subspan(text.size());
    return kept;
  }

  /// A row that is changed again and again takes no more room each time.
  void Replace(std::string_view& kept, std::string_view text) {
    if (text.size() > kept.size()) {
      kept = Keep(text);
    } else {
      kept = {kept.begin(), pg::Append(text, const_cast<char*>(kept.begin()))};
    }
  }
};

Net::Net(const Rules& rules) : rules_(rules), slots_(std::make_unique<Slots>()) {}

Net::~Net() = default;

void Net::Add(const Record& record) { Put(record.has_absent ? Resolve(record, room_) : record); }

void Net::AddTogether(std::span<const Record> records) {
  std::vector<std::string> rooms(records.size());
  std::vector<Record> resolved;
  resolved.reserve(records.size());
  for (const Record& record : records) {
    resolved.push_back(record.has_absent ? Resolve(record, rooms[resolved.size()]) : record);
  }
  for (const Record& record : resolved) Put(record);
}

Record Net::Resolve(Record record, std::string& room) {
  if (!record.donor.empty()) {
    Unpack(record.donor, cells_);
    rules_.keys.Make(cells_, room);
  }
  const auto found = slots_->by_key.find(record.donor.empty() ? record.key : room);
  if (found == slots_->by_key.end()) return record;
  const Slot& donor = *found->second;
  if (!donor.present) Contradict(donor.key, "should give unchanged values, but is gone");

  Unpack(record.row, cells_);
  Unpack(donor.row, donor_cells_);
  for (size_t i = 0; i < cells_.size(); ++i) {
    if (IsAbsent(cells_[i])) cells_[i] = donor_cells_[i];
  }
  record.has_absent = std::ranges::any_of(cells_, IsAbsent);
  room.clear();
  Pack(cells_, room);
  const size_t row_size = room.size();
  if (record.has_absent) room += donor.donor.empty() ? record.donor : donor.donor;
  record.row = std::string_view(room).substr(0, row_size);
  record.donor = std::string_view(room).substr(row_size);
  return record;
}

void Net::Put(const Record& record) {
  Slots& slots = *slots_;
  const auto found = slots.by_key.find(record.key);
  const bool is_new = found == slots.by_key.end();
  Slot& slot = is_new ? slots.firsts.emplace_back(slots.Keep(record.key)) : *found->second;
  if (is_new) slots.by_key.emplace(slot.key, &slot);

  if (rules_.mode == Mode::kUniqueKey) return PutUnique(slot, is_new, record);
  if (rules_.mode == Mode::kKeyless) {
    slot.number += record.change;
  } else if (is_new || slot.number != record.level) {
    slots.Replace(slot.row, record.row);
    slot.number = record.level;
    slot.next = 0;
  } else {
    slots.others.push_back({.row = slots.Keep(record.row), .next = slot.next});
    slot.next = static_cast<uint32_t>(slots.others.size());
  }
}

void Net::PutUnique(Slot& slot, bool is_new, const Record& record) {
  const auto action = static_cast<Action>(record.change);
  const Before expected = BeforeOf(action);
  if (is_new) {
    slot.before = expected;
  } else if (expected == (slot.present ? Before::kMissing : Before::kThere)) {
    Contradict(slot.key,
               slot.present ? "is added, but is there already" : "is changed, but is gone");
  }
  slot.unchanged = rules_.drops_unchanged && !is_new && !slot.present && slot.row == record.row;
  slot.present = !Removes(action);
  slot.has_absent = record.has_absent;
  slots_->Replace(slot.row, record.row);
  slots_->Replace(slot.donor, record.donor);
}

void Net::ForEach(bool last, const RecordHandler& handle) const {
  for (const Slot& slot : slots_->firsts) {
    if (rules_.mode == Mode::kKeyless) {
      if (slot.number != 0) handle({.key = slot.key, .row = slot.key, .change = slot.number});
    } else if (rules_.mode == Mode::kKeyGroup) {
      for (const Slot* row = &slot; row != nullptr;
           row = row->next == 0 ? nullptr : &slots_->others[row->next - 1]) {
        handle({slot.key, row->row, {}, static_cast<int64_t>(Action::kUpsert), slot.number});
      }
    } else if ((slot.present || slot.before != Before::kMissing) && !(last && slot.unchanged)) {
      handle({slot.key, slot.row, slot.donor, static_cast<int64_t>(slot.action()), 0,
              slot.has_absent});
    }
  }
}

bool Net::empty() const { return slots_->firsts.empty(); }

int64_t Net::held() const {
  constexpr int64_t kIndexBytes = 80;  // For each key, while the index grows.
  return slots_->bytes + std::ssize(slots_->firsts) * (kIndexBytes + int64_t{sizeof(Slot)}) +
         std::ssize(slots_->others) * int64_t{sizeof(Slot)};
}

void Net::Clear() { slots_ = std::make_unique<Slots>(); }

void Net::Contradict(std::string_view key, std::string_view what) const {
  std::vector<pg::Cell> cells;
  Unpack(key, cells);
  throw Contradiction(fmt::format("the row of {} with the key {} {}", rules_.label,
                                  Excerpt(fmt::to_string(fmt::join(cells, ", "))), what));
}

}  // namespace caravan::changes
