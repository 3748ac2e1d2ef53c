#include "replicate/journal.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/pump.h"
#include "replicate/batch_writer.h"
#include "replicate/capture.h"

namespace caravan::replicate {
namespace {

using Kind = store::Entry::Kind;

constexpr int64_t kWeighEvery = 1 << 20;

/// One batch is read while the one before is written, which itself takes memory.
int64_t FoldBudget(Limits limits) {
  limits.jobs = 3;
  return limits.worker_bytes();
}

}  // namespace

Journal::Journal(const std::string& store, std::string stream, const Batching& batching, Job& job)
    : stream_(std::move(stream)),
      batching_(batching),
      job_(job),
      store_(store::Store::Open(store, job)),
      budget_(FoldBudget(job.limits())) {
  const store::State& state = store_->state();
  if (const auto known = state.streams.find(stream_); known != state.streams.end()) {
    position_ = committed_ = known->second.position;
    is_whole_ = known->second.whole;
  }
  std::vector<store::Entry> heads;
  for (const auto& [id, head] : state.tables) {
    if (head.producer != ProducerOf(stream_)) continue;
    if (head.dropped || head.stream != stream_) {
      if (!head.dropped) former_[head.name] = id;
      continue;
    }
    const store::Entry& entry = heads.emplace_back(store_->EntryOf(head));
    Track& track = *tracks_.emplace_back(new Track(*this, id, store_->TableOf(entry)));
    track.note_ = entry.proof;
    track.is_stored_ = true;
  }
  writer_ = std::make_unique<BatchWriter>(store, state, stream_, heads, job);
}

Journal::~Journal() = default;

std::vector<Track*> Journal::tracks() const {
  std::vector<Track*> tracks;
  for (const auto& track : tracks_) {
    if (track->end_ == Track::End::kNone) tracks.push_back(track.get());
  }
  return tracks;
}

Track& Journal::Add(Table table, const ChangeSet& kind) {
  RequireOwn(*store_, stream_, table.name);
  auto former = former_.extract(table.name);
  const std::string id = former ? former.mapped() : RandomId();
  // One that has only just ended is still here, and the store has yet to hear of it.
  const auto ended = former ? std::ranges::find(tracks_, id, &Track::id) : tracks_.end();
  Track& track =
      ended != tracks_.end() ? **ended : *tracks_.emplace_back(new Track(*this, id, table));
  track.end_ = Track::End::kNone;
  track.Restart();
  track.Define(std::move(table), kind);
  return track;
}

void Journal::Drop(Track& track) {
  if (track.is_waiting_) track.ForgetChanges();
  track.end_ = Track::End::kDropped;
  former_[track.table_.name] = track.id_;
  if (!begun_) begun_ = Clock::now();
}

void Journal::Release(Track& track) {
  track.Restart();
  Drop(track);
  track.end_ = Track::End::kReleased;
}

std::vector<std::vector<store::File>> Journal::Copy(std::vector<std::unique_ptr<Source>> sources,
                                                    Job& job) {
  std::vector<std::vector<store::File>> files(sources.size());
  std::vector<Transfer> transfers;
  for (size_t i = 0; i < sources.size(); ++i) {
    auto sink = writer_->author().OpenSink(sources[i]->table(), files[i], job);
    transfers.push_back({std::move(sources[i]), std::move(sink)});
  }
  Pump(transfers, job);
  return files;
}

bool Journal::has_pending() const { return std::ranges::any_of(tracks_, &Track::has_pending); }

bool Journal::is_due() const {
  return is_full() || (begun_ && Clock::now() - *begun_ >= batching_.every);
}

Totals Journal::totals() const { return writer_->totals(); }

void Journal::Commit(std::string position, bool whole, std::function<void()> durable) {
  Round filled{.position = std::exchange(committed_, position)};
  Round changed{.position = position};
  Round dropped{.position = std::move(position)};
  for (const auto& track : tracks_) {
    const bool stays = track->end_ == Track::End::kNone;
    whole = whole && !(stays && track->is_waiting_ && track->is_stored_);
    if (track->has_pending()) Collect(*track, filled, changed, dropped);
  }
  // A later table of that name is another one, and targets keep this one's rows.
  for (const auto& track : tracks_) {
    if (track->end_ == Track::End::kDropped) former_.erase(track->table_.name);
  }
  std::erase_if(tracks_, [](const auto& track) { return track->end_ != Track::End::kNone; });

  std::vector<Round> rounds;
  if (!filled.edits.empty()) rounds.push_back(std::move(filled));
  rounds.push_back(std::move(changed));
  if (!dropped.edits.empty()) rounds.push_back(std::move(dropped));
  rounds.back().whole = is_whole_ = whole;
  writer_->Start(std::move(rounds), std::exchange(rows_, 0), std::move(durable));
  bytes_ = 0;
  begun_.reset();
}

void Journal::Collect(Track& track, Round& filled, Round& changed, Round& dropped) {
  const auto add = [&](Round& round, Kind kind) -> Round::Edit& {
    const std::string stream = track.end_ == Track::End::kReleased ? "" : stream_;
    return round.edits.emplace_back(
        store::Entry{.table = track.id_, .kind = kind, .stream = stream, .proof = track.note_});
  };
  const bool has_changes = !track.is_waiting_ && (track.has_changes() || track.is_edited_);
  if (track.base_) {
    Round::Edit& edit = add(has_changes ? filled : changed, Kind::kSnapshot);
    edit.table = std::move(track.base_->rows);
    edit.entry.parts.push_back({.files = std::move(track.base_->files)});
    track.is_stored_ = true;
  }
  if (has_changes) {
    Round::Edit& edit = add(changed, Kind::kChanges);
    edit.table = track.table_;
    edit.steps = std::move(track.steps_);
    edit.fold = std::move(track.fold_);
  }
  if (track.end_ != Track::End::kNone && track.is_stored_) {
    add(has_changes || track.base_ ? dropped : changed,
        track.end_ == Track::End::kDropped ? Kind::kDropped : Kind::kChanges);
  }
  track.ForgetChanges();
  track.base_.reset();
  track.is_edited_ = false;
}

store::Version Journal::Flush() { return writer_->Wait(); }

void Journal::ThrowIfFailed() { writer_->ThrowIfFailed(); }

void Journal::Count(Track& track, int64_t bytes) {
  ++rows_;
  bytes_ += bytes;
  track.bytes_ += bytes;
  backlog_ += bytes;
  if (!begun_) begun_ = Clock::now();
  unweighed_ += bytes;
  if (unweighed_ < kWeighEvery) return;
  unweighed_ = 0;
  KeepToBudget();
  if (backlog_ > batching_.max_spill) {
    throw Refusal(
        fmt::format("the changes that wait for one commit, {}'s among them, are over {} MiB",
                    track.table_.name.label(), batching_.max_spill >> 20),
        "raise --max-spill, and see that TMPDIR has the room; nothing is lost");
  }
}

void Journal::KeepToBudget() {
  std::vector<changes::Fold*> folds;
  int64_t held = 0;
  for (const auto& track : tracks_) {
    if (track->fold_) held += folds.emplace_back(track->fold_.get())->held();
  }
  if (held <= budget_) return;
  std::ranges::sort(folds, std::greater(), &changes::Fold::held);
  for (changes::Fold* fold : folds) {
    held -= fold->held();
    fold->Spill();
    if (held <= budget_ / 2) return;
  }
}

void RequireOwn(const store::Store& store, const std::string& stream, const TableName& name) {
  const store::Head* const head = store.state().Find(name);
  if (head == nullptr || head->producer == ProducerOf(stream)) return;
  throw Refusal(fmt::format("{} already has a table {}, from {}", store.label(), name.label(),
                            head->producer),
                "a table has one producer: use another --store, or --exclude it");
}

}  // namespace caravan::replicate
