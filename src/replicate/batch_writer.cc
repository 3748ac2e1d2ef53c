#include "replicate/batch_writer.h"

#include "core/pump.h"

namespace caravan::replicate {

using namespace std::chrono_literals;

BatchWriter::BatchWriter(const std::string& place, const store::State& opened, std::string stream,
                         const std::vector<store::Entry>& heads, Job& job)
    : job_(job, job.limits()),
      stream_(std::move(stream)),
      store_(store::Store::Open(place, job)),
      author_(*store_) {
  if (const auto known = opened.streams.find(stream_); known != opened.streams.end()) {
    stream_version_ = known->second.version;
  }
  for (const auto& [id, head] : opened.tables) latest_[id] = {head.version, head.name};
  for (const store::Entry& entry : heads) latest_[entry.table].definition = entry.definition;
}

BatchWriter::~BatchWriter() {
  job_.Cancel();
  if (writing_.valid()) writing_.wait();
}

Totals BatchWriter::totals() const {
  const std::scoped_lock lock(mutex_);
  return totals_;
}

void BatchWriter::Start(std::vector<Round> rounds, int64_t changes, std::function<void()> durable) {
  Wait();
  auto write = [this, rounds = std::move(rounds), changes, durable = std::move(durable)]() mutable {
    Totals written{.changes = changes, .batches = 1};
    for (Round& round : rounds) {
      for (const Round::Edit& edit : round.edits) {
        for (const store::File& file : edit.entry.files()) written.copied += file.rows;
      }
      Write(std::move(round));
    }
    {
      const std::scoped_lock lock(mutex_);
      totals_ += written;
    }
    if (durable) durable();
  };
  writing_ = std::async(std::launch::async, std::move(write));
}

store::Version BatchWriter::Wait() {
  if (writing_.valid()) writing_.get();
  return store_->state().version;
}

void BatchWriter::ThrowIfFailed() {
  if (writing_.valid() && writing_.wait_for(0s) == std::future_status::ready) writing_.get();
}

void BatchWriter::Write(Round round) {
  WriteChanges(round);
  store::Commit commit{.command = "replicate"};
  commit.streams[stream_] = {stream_version_, round.position, round.whole};
  std::vector<Latest*> moved;
  for (Round::Edit& edit : round.edits) {
    Latest& latest = *moved.emplace_back(&latest_[edit.entry.table]);
    if (edit.table) {
      latest.name = edit.table->name;
      latest.definition = author_.Keep(*edit.table, latest.definition);
    }
    store::Entry& entry = commit.entries.emplace_back(std::move(edit.entry));
    entry.name = latest.name;
    entry.parent = latest.version;
    entry.producer = ProducerOf(stream_);
    entry.definition = latest.definition;
    if (entry.kind == store::Entry::Kind::kDropped) latest.definition = {};  // It may expire.
  }
  stream_version_ = author_.Commit(std::move(commit));
  for (Latest* latest : moved) latest->version = stream_version_;
}

void BatchWriter::WriteChanges(Round& round) {
  std::vector<Transfer> transfers;
  for (Round::Edit& edit : round.edits) {
    if (edit.fold && !edit.fold->empty()) edit.steps.push_back(edit.fold->Finish());
    edit.entry.changes.reserve(edit.steps.size());  // The sinks point into it.
    for (const changes::Step& step : edit.steps) {
      store::Changes& changes = edit.entry.changes.emplace_back(step.set);
      const std::shared_ptr<Source> rows = step.rows();
      transfers.push_back({rows, author_.OpenSink(rows->table(), changes.files, job_)});
    }
  }
  if (!transfers.empty()) Pump(transfers, job_);
  for (Round::Edit& edit : round.edits) {
    std::erase_if(edit.entry.changes, [](const store::Changes& changes) {
      return changes.files.empty() && !changes.set.truncate;
    });
  }
}

std::string ProducerOf(const std::string& stream) { return "replicate " + stream; }

}  // namespace caravan::replicate
