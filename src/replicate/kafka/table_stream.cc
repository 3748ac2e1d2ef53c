#include "replicate/kafka/table_stream.h"

#include <fmt/format.h>

#include <algorithm>

#include "replicate/capture.h"
#include "replicate/kafka/ordering.h"
#include "replicate/kafka/shapes.h"

namespace caravan::replicate {
namespace {

using changes::IsAbsent;
using enum Event::Kind;
using Fate = BaseKeys::Fate;
using Half = Event::Half;
using Phase = TableProgress::Phase;

constexpr const char* kGiveKey = "name columns that tell its rows apart with --key";

uint64_t Digest(const Event& event, std::span<const pg::Cell> cells,
                std::span<const pg::Cell> more = {}) {
  std::string packed;
  changes::Pack(cells, packed);
  changes::Pack(more, packed);
  return changes::HashOf(packed, event.ordinal << 8 | static_cast<uint64_t>(event.kind));
}

/// Whether a later change of key, in another partition, may have taken its row away.
bool MayBeOvertaken(const Delivery& delivery) {
  return delivery.event.is_compressed && delivery.topic.partitions.size() > 1;
}

/// Whether the create that goes with this half of a change of key is yet to come, and can be told
/// from that of another row.
bool AwaitsNewKey(const Delivery& delivery, const TableProgress& table) {
  if (delivery.topic.partitions.size() == 1) return true;
  const SourcePosition& position = delivery.event.position;
  return position.grain >= SourcePosition::Grain::kStatement &&
         !Precedes(position, table.lone_new_key) && !Coincides(position, table.lone_new_key);
}

bool AreSame(std::span<const pg::Cell> one, std::span<const pg::Cell> other) {
  return std::ranges::equal(
      one, other, [](pg::Cell a, pg::Cell b) { return a == b && pg::IsNull(a) == pg::IsNull(b); });
}

}  // namespace

TableStream::TableStream(Track& track, TableProgress& progress, StreamParts parts)
    : track_(track), progress_(progress), parts_(parts) {
  Define(track.table());
}

void TableStream::Define(Table table) {
  reader_.emplace(table, progress_.key, parts_.dialect);
  const bool is_keyless = progress_.key.empty();
  track_.Define(std::move(table),
                {.mode = is_keyless ? ChangeSet::Mode::kKeyless : ChangeSet::Mode::kUniqueKey,
                 .key = progress_.key});
}

void TableStream::Take(const Delivery& delivery) {
  const Event& event = delivery.event;
  if (!Admit(delivery, progress_)) {
    if (std::exchange(has_dropped_, true)) return;
    return parts_.job.Log(fmt::format("{}, offset {}: dropping changes that {} is already past",
                                      delivery.partition.label(), delivery.offset,
                                      track_.table().name.label()));
  }
  reader_->Clear();
  if (event.kind == kTruncate) return Truncate(delivery);
  if (progress_.key.empty()) return WriteKeyless(delivery);
  event.removes() ? Delete(delivery) : Write(delivery);
}

void TableStream::ReadNewRow(const Delivery& delivery) {
  const Event& event = delivery.event;
  const Image& image = event.after;
  const bool looks_same =
      width_ && image.layout == layout_ && (event.is_compressed || image.values->size == width_);
  if (looks_same && reader_->Read(image, event, cells_)) return;
  const Table& table = track_.table();
  const auto base = progress_.has_base ? parts_.base.Describe(table.name) : std::nullopt;
  const bool is_in_order =
      delivery.topic.partitions.size() == 1 && event.position.exists() && event.position.only_rises;
  if (auto next = Reshape(table, event, base, is_in_order, progress_.gone)) {
    for (std::string& name : progress_.key) name = next->columns[table.Require(name)].name;
    parts_.job.Log(fmt::format("{} has new or changed columns", table.name.label()));
    Define(*std::move(next));
  }
  const auto has_default = [](const Field& field) {
    return field.is_optional && !field.default_json.empty();
  };
  if (image.layout != layout_ && image.layout && std::ranges::any_of(*image.layout, has_default)) {
    parts_.job.Log(fmt::format(
        "{} has nullable columns with defaults, which the connector sends in place of null unless "
        "its value.converter.replace.null.with.default is false",
        track_.table().name.label()));
  }
  layout_ = image.layout;
  width_ = image.values->size;
  reader_->Read(image, event, cells_);
}

void TableStream::FillLacking(const Event& event, std::vector<pg::Cell>& cells) const {
  for (size_t i = 0; i < cells.size(); ++i) {
    const Column& column = track_.table().columns[i];
    if (!IsAbsent(cells[i])) continue;
    if (event.is_compressed) {
      cells[i] = pg::kNull;
    } else if (progress_.gone.contains(column.name)) {
      cells[i] = column.missing ? pg::Cell(*column.missing) : pg::kNull;
    }
  }
}

BaseKeys* TableStream::OverlapOf(const Event& event) {
  const int64_t time = event.is_compressed ? 0 : event.position.time;  // GoldenGate's has no zone.
  if (progress_.base_time == 0 ||
      (!progress_.overlaps && (time == 0 || time > progress_.base_time))) {
    base_keys_.reset();
    return nullptr;
  }
  if (!base_keys_) base_keys_.emplace(track_, progress_.key, parts_.journal, parts_.job);
  return &*base_keys_;
}

void TableStream::Truncate(const Delivery& delivery) {
  RequireInOrder(delivery, !progress_.key.empty(), parts_.dialect, progress_);
  track_.Truncate();
  progress_.floor = delivery.event.position;
  progress_.old_key.clear();
  progress_.phase = Phase::kEmpty;
  progress_.base_time = 0;  // Nothing is left of the base.
}

void TableStream::Discard(std::span<const pg::Cell> key, const Event& event) {
  old_cells_.assign(track_.table().columns.size(), pg::kNull);
  for (size_t i = 0; i < key.size(); ++i) old_cells_[reader_->key()[i]] = key[i];
  track_.Add({Action::kDiscard, old_cells_});
  if (BaseKeys* const overlap = OverlapOf(event)) overlap->Remove(key);
}

void TableStream::GiveUpWaiting(const Event& event) {
  if (progress_.old_key.empty()) return;
  Discard(std::vector<pg::Cell>(progress_.old_key.begin(), progress_.old_key.end()), event);
  progress_.old_key.clear();
}

void TableStream::Delete(const Delivery& delivery) {
  const Event& event = delivery.event;
  if (!(event.key.exists() && reader_->ReadKey(event.key, event, key_)) &&
      !reader_->ReadKey(event.before, event, key_) && !reader_->ReadKey(event.key, event, key_)) {
    throw Refusal("this delete does not say which key it is of",
                  "have the source log the key's columns for deletes");
  }
  const bool is_half = event.half == Half::kOldKey && std::ranges::none_of(key_, pg::IsNull);
  if ((is_half || MayBeOvertaken(delivery)) && IsRepeat(delivery, Digest(event, key_), progress_))
    return;
  RequireInOrder(delivery, false, parts_.dialect, progress_);
  GiveUpWaiting(event);
  if (!is_half || !AwaitsNewKey(delivery, progress_)) return Discard(key_, event);
  progress_.old_key.assign(key_.begin(), key_.end());
  progress_.old_key_position = event.position;
}

void TableStream::Write(const Delivery& delivery) {
  const Event& event = delivery.event;
  ReadNewRow(delivery);
  // Debezium's own key never changes in an update.
  const bool has_old_key = event.kind == kUpdate && !event.key.exists() &&
                           reader_->ReadKey(event.before, event, old_key_);
  key_.clear();
  for (const size_t place : reader_->key()) {
    if (IsAbsent(cells_[place]) && has_old_key) cells_[place] = old_key_[key_.size()];
    if (IsAbsent(cells_[place])) {
      throw Refusal(fmt::format("column {} of the key has no value",
                                QuoteName(track_.table().columns[place].name)),
                    "have the source log the key's columns for every change");
    }
    key_.push_back(cells_[place]);
  }
  const bool moves = has_old_key && !AreSame(old_key_, key_);
  const bool is_half = event.half == Half::kNewKey;
  if ((moves || is_half || MayBeOvertaken(delivery)) &&
      IsRepeat(delivery, Digest(event, cells_), progress_)) {
    return;
  }
  RequireInOrder(delivery, moves, parts_.dialect, progress_);

  if (is_half && !progress_.old_key.empty() &&
      (!event.position.exists() || Coincides(event.position, progress_.old_key_position))) {
    const std::vector<std::string> old_key = std::exchange(progress_.old_key, {});
    old_key_.assign(old_key.begin(), old_key.end());
    if (!AreSame(old_key_, key_)) return Move(event);
  } else if (is_half && !Precedes(event.position, progress_.lone_new_key)) {
    progress_.lone_new_key = event.position;
  }
  GiveUpWaiting(event);
  if (moves) return Move(event);

  // A flattened row may be new without saying so.
  const bool is_new = event.kind != kUpdate || event.is_flat || is_half;
  if (is_new && std::ranges::any_of(cells_, IsAbsent)) {
    // A base that is newer than the message may have a column that the source then lacked.
    BaseKeys* const overlap = event.is_compressed ? nullptr : OverlapOf(event);
    if (overlap == nullptr || overlap->FateOf(key_) != Fate::kThere) {
      FillLacking(event, cells_);
      const auto absent = std::ranges::find_if(cells_, IsAbsent);
      if (absent != cells_.end() && (event.kind != kUpdate || is_half)) {
        throw Refusal(
            fmt::format("column {} of a new row is unavailable, and no delete just before "
                        "it says which row to take it from",
                        QuoteName(track_.table().columns[absent - cells_.begin()].name)),
            "give the table REPLICA IDENTITY FULL; or keep Debezium's headers, and give the topic "
            "one partition");
      }
    }
  }
  track_.Add({Action::kUpsert, cells_});
}

/// From `old_key_` to `key_`. What the message lacks comes from the old row; but if the base has
/// seen the move already, that row is gone or is another, and the new one has the values.
void TableStream::Move(const Event& event) {
  BaseKeys* const overlap = OverlapOf(event);
  const bool is_doubtful = overlap != nullptr && std::ranges::any_of(cells_, IsAbsent);
  const Fate fate = is_doubtful ? overlap->FateOf(key_) : Fate::kNotThere;
  if (fate == Fate::kRemoved) {
    throw Refusal(
        "a row with some columns left out moves to a key that the base has too, and "
        "nothing tells whether the base is from before the move or after it",
        "start a new store, with --base-position start if the base is older than all "
        "the messages");
  }
  if (fate == Fate::kThere) {
    Discard(old_key_, event);
    return track_.Add({Action::kUpsert, cells_});
  }
  track_.Add({Action::kUpsert, cells_, old_key_});
  if (overlap != nullptr) overlap->Remove(old_key_);
}

/// Such a change cannot be made twice without harm, so each must be told from its replay.
void TableStream::WriteKeyless(const Delivery& delivery) {
  const Event& event = delivery.event;
  if (event.kind == kTombstone) return;
  if (event.position.grain < SourcePosition::Grain::kStatement || !event.position.only_rises ||
      progress_.marks.size() > 1) {
    throw Refusal("a table with no key needs one partition, and a source position for each change",
                  kGiveKey);
  }
  if (event.kind == kRead && !event.is_own()) {
    if (progress_.phase == Phase::kChanging ||
        (progress_.phase == Phase::kSnapshot &&
         (event.starts_snapshot || !Coincides(event.position, progress_.latest)))) {
      throw Refusal("a second snapshot of a table with no key would double its rows", kGiveKey);
    }
  }
  cells_.clear();
  old_cells_.clear();
  if (event.kind != kDelete) ReadNewRow(delivery);
  if (event.kind == kUpdate || event.kind == kDelete) {
    reader_->Read(event.before, event, old_cells_);
    FillLacking(event, old_cells_);
  }
  for (size_t i = 0; i < std::min(cells_.size(), old_cells_.size()); ++i) {
    if (IsAbsent(cells_[i])) cells_[i] = old_cells_[i];
  }
  FillLacking(event, cells_);
  if (std::ranges::any_of(cells_, IsAbsent) || std::ranges::any_of(old_cells_, IsAbsent)) {
    throw Refusal("a change to a table with no key needs the whole row, before and after",
                  kGiveKey);
  }
  if ((event.kind != kRead || event.is_own()) &&
      IsRepeat(delivery, Digest(event, cells_, old_cells_), progress_)) {
    return;
  }
  progress_.phase = event.kind == kRead ? Phase::kSnapshot : Phase::kChanging;
  progress_.latest = event.position;
  if (!old_cells_.empty()) track_.Add({Action::kDelete, old_cells_});
  if (!cells_.empty()) track_.Add({Action::kInsert, cells_});
}

}  // namespace caravan::replicate
