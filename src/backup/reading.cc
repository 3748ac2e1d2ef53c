#include "backup/reading.h"

#include <fmt/format.h>

#include <map>

#include "backup/segment_writer.h"
#include "core/pump.h"

namespace caravan::backup {
namespace {

/// Each source and sink has a copy of its table's columns.
constexpr size_t kMostColumnsOpen = 20000;

class Reader {
 public:
  Reader(const Run& run, SegmentWriter* segments) : run_(run), segments_(segments) {}

  void Add(const Reading& reading) {
    Task& task = *reading.task;
    if (!task.needs_entry()) return;
    Transfer transfer{.source = reading.open(), .may_fail = true};
    NoteRoute(task, *transfer.source);
    if (run_.request.dry_run) return;
    transfer.sink = segments_ != nullptr
                        ? segments_->OpenSink(*run_.author, *reading.files)
                        : run_.author->OpenSink(transfer.source->table(), *reading.files, run_.job);
    columns_ += task.table.columns.size();
    transfers_.push_back(std::move(transfer));
    tasks_.push_back(&task);
    if (columns_ >= kMostColumnsOpen) Move();
  }

  void Move() {
    // These were counted ahead, and the pump counts them again.
    for (const Transfer& each : transfers_) run_.job.progress().total -= each.source->weight();
    segments_ != nullptr ? segments_->Move(transfers_) : Pump(transfers_, run_.job);
    for (size_t i = 0; i < transfers_.size(); ++i) {
      tasks_[i]->outcome.read += transfers_[i].staged.rows;
      if (const auto& failure = transfers_[i].failure) {
        tasks_[i]->End(Task::Kind::kFailed, failure->what());
      }
    }
    transfers_.clear();
    tasks_.clear();
    columns_ = 0;
  }

 private:
  void NoteRoute(Task& task, const Source& source) {
    const Route route = source.route().name.empty() ? task.outcome.route : source.route();
    const std::string& wanted = run_.request.access.route;
    if (!wanted.empty() && route.name != wanted) {
      throw Error(fmt::format("{} does not have the route {}", source.label(), wanted),
                  "leave --route out, and the fastest is taken");
    }
    if (segments_ != nullptr) copy::SegmentRunner::RequireTaken(route);
    if (const auto [largest, is_new] = largest_.try_emplace(&task);
        is_new || source.weight() > largest->second) {
      largest->second = source.weight();
      task.outcome.route = route;
    }
  }

  const Run& run_;
  SegmentWriter* segments_;
  std::vector<Transfer> transfers_;
  std::vector<Task*> tasks_;
  size_t columns_ = 0;
  std::map<const Task*, int64_t> largest_;
};

}  // namespace

void Read(const Run& run, std::span<const Reading> readings, SegmentWriter* segments) {
  Reader reader(run, segments);
  for (const Reading& reading : readings) reader.Add(reading);
  reader.Move();
}

}  // namespace caravan::backup
