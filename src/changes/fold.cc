#include "changes/fold.h"

#include <arrow/array/array_primitive.h>

#include <algorithm>
#include <array>
#include <deque>
#include <mutex>

#include "changes/folded_source.h"
#include "changes/passes.h"

namespace caravan::changes {
namespace {

using Mode = ChangeSet::Mode;

/// Where the bytes of one Record are.
struct Room {
  std::string key;
  std::string row;
  std::string donor;
};

}  // namespace

class Fold::State {
 public:
  State(Table shape, const ChangeSet& kind, int64_t memory, Job& job)
      : table(std::move(shape)),
        set{.mode = kind.mode, .key = kind.key},
        rules{table.name.label(), kind.mode, {table, kind}},
        net(rules, memory, job) {}

  void Add(const Change& change) {
    if (set.mode == Mode::kKeyless) {
      return net.Add(Make(Removes(change.action) ? -1 : 1, change.cells, {}, room_));
    }
    Record record = Make(static_cast<int64_t>(change.action), change.cells, change.old_key, room_);
    if (change.old_key.empty() || !Differs(change.old_key, record.key)) return net.Add(record);

    const bool is_known = change.action == Action::kUpdate;
    if (is_known) record.change = static_cast<int64_t>(Action::kInsert);
    std::vector<pg::Cell> old(table.columns.size());
    for (size_t i = 0; i < change.old_key.size(); ++i)
      old[rules.keys.places()[i]] = change.old_key[i];
    Room room;
    const Action removal = is_known ? Action::kDelete : Action::kDiscard;
    net.AddTogether(std::array{Make(static_cast<int64_t>(removal), old, {}, room), record});
  }

  void Add(const Step& step) {
    ++level_;
    // Moved rows go first, while their donors are as the set found them.
    if (step.set.has_moves) {
      std::deque<Room> rooms(1);
      std::vector<Record> moved;
      ForEachRecord(
          step, [&]() -> Room& { return rooms.back(); },
          [&](const Record& record) {
            if (record.donor.empty()) return;
            moved.push_back(record);
            rooms.emplace_back();
          });
      net.AddTogether(moved);
    }
    ForEachRecord(
        step, [this]() -> Room& { return room_; },
        [this](const Record& record) {
          if (record.donor.empty()) net.Add(record);
        });
  }

  Table table;
  ChangeSet set;
  Rules rules;
  SpillingNet net;
  std::mutex mutex;

 private:
  Record Make(int64_t change, std::span<const pg::Cell> cells, std::span<const pg::Cell> donor,
              Room& room) {
    room.row.clear();
    if (set.mode == Mode::kKeyless) {
      Pack(cells, room.row);
      return {.key = room.row, .row = room.row, .change = change};
    }
    key_.clear();
    for (const size_t place : rules.keys.places()) key_.push_back(cells[place]);
    rules.keys.Make(key_, room.key);
    Pack(cells, room.row);
    const bool has_absent =
        !Removes(static_cast<Action>(change)) && std::ranges::any_of(cells, IsAbsent);
    room.donor.clear();
    if (has_absent && !donor.empty() && Differs(donor, room.key)) Pack(donor, room.donor);
    return {room.key, room.row, room.donor, change, level_, has_absent};
  }

  bool Differs(std::span<const pg::Cell> cells, std::string_view key) {
    rules.keys.Make(cells, other_key_);
    return other_key_ != key;
  }

  template <typename GiveRoom, typename Handle>
  void ForEachRecord(const Step& step, GiveRoom room, Handle handle) {
    const size_t width = table.columns.size();
    std::vector<size_t> wanted = FirstPlaces(step.set.RowsFor(table).columns.size());
    wanted.erase(wanted.begin() + static_cast<ptrdiff_t>(width));
    ReadAll(*step.rows(), [&](const Batch& batch) {
      const auto& changes = dynamic_cast<const arrow::Int64Array&>(*batch.columns[width]);
      TextRows rows(batch, wanted);
      for (int64_t row = 0; row < batch.rows; ++row) {
        const std::span<pg::Cell> cells = rows[row];
        const pg::Cell marks = step.set.has_absent ? cells[width] : pg::kNull;
        for (size_t i = 0; i < std::min(marks.size(), width); ++i) {
          if (marks[i] == '1') cells[i] = kAbsent;
        }
        const auto donor = cells.subspan(std::min(width + 1, cells.size()));
        handle(Make(changes.Value(row), cells.first(width), donor, room()));
      }
    });
  }

  int64_t level_ = 0;
  Room room_;
  std::vector<pg::Cell> key_;
  std::string other_key_;
};

Fold::Fold(Table table, const ChangeSet& kind, int64_t memory, Job& job)
    : state_(std::make_shared<State>(std::move(table), kind, memory, job)) {}

Fold::~Fold() = default;

void Fold::Add(const Change& change) { state_->Add(change); }

void Fold::Add(const Step& step) {
  if (step.set.truncate) Truncate();
  state_->Add(step);
}

void Fold::Add(Action action, const Batch& rows) {
  TextRows cells(rows);
  const std::scoped_lock lock(state_->mutex);
  for (int64_t row = 0; row < rows.rows; ++row) state_->Add(Change{action, cells[row]});
}

void Fold::Truncate() {
  state_->net.Clear();
  state_->set.truncate = true;
}

void Fold::DropUnchanged() { state_->rules.drops_unchanged = true; }

bool Fold::empty() const { return state_->net.empty() && !state_->set.truncate; }

int64_t Fold::held() const { return state_->net.held(); }

void Fold::Spill() { state_->net.Spill(); }

Step Fold::Finish() {
  state_->net.Close(state_->set);
  return {state_->set,
          [state = state_] { return ReadFolded({state, &state->net}, state->table, state->set); }};
}

}  // namespace caravan::changes
