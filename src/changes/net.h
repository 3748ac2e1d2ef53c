#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "changes/packing.h"

namespace caravan::changes {

/// A row of a change set, packed.
struct Record {
  std::string_view key;
  std::string_view row;
  std::string_view donor;  // The donor's key cells, if the row has absent cells and has moved.
  int64_t change = 0;      // As kChangeColumn.
  int64_t level = 0;       // Tells the sets apart, later ones being higher.
  bool has_absent = false;
};

using RecordHandler = std::function<void(const Record&)>;

/// What all parts of one fold have in common.
struct Rules {
  std::string label;
  ChangeSet::Mode mode;
  KeyMaker keys;
  bool drops_unchanged = false;
};

/// The net effect of some records on each key, in memory.
class Net {
 public:
  explicit Net(const Rules& rules);
  ~Net();

  /// After those before it.
  void Add(const Record& record);
  /// All at once, so that their donors are the rows from before any of them.
  void AddTogether(std::span<const Record> records);

  /// The records stay valid until the next change. Those of a `last` net are built on no further.
  void ForEach(bool last, const RecordHandler& handle) const;

  [[nodiscard]] bool empty() const;
  [[nodiscard]] int64_t held() const;
  void Clear();

 private:
  struct Slot;
  struct Slots;

  /// Fills absent cells from the donor, if that is here. The result may point into `room`.
  Record Resolve(Record record, std::string& room);
  void Put(const Record& record);
  void PutUnique(Slot& slot, bool is_new, const Record& record);
  [[noreturn]] void Contradict(std::string_view key, std::string_view what) const;

  const Rules& rules_;
  std::unique_ptr<Slots> slots_;
  std::string room_;
  std::vector<pg::Cell> cells_;
  std::vector<pg::Cell> donor_cells_;
};

}  // namespace caravan::changes
