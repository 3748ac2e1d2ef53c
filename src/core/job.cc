#include "core/job.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.h"
#include "core/sleep.h"

namespace caravan {
namespace {

constexpr int64_t kMiB = 1 << 20;
constexpr int64_t kProgramBytes = 80 * kMiB;  // Code, libraries and the allocator's slack.

}  // namespace

int64_t Limits::worker_bytes() const { return std::max((memory - kProgramBytes) / jobs, 4 * kMiB); }

int64_t Limits::slice_bytes() const { return std::min(worker_bytes() / 4, 128 * kMiB); }

int64_t Limits::slice_bytes(int64_t so_far) const {
  return jobs == 1 ? slice_bytes() : std::min(std::max(so_far / 4 / jobs, 4 * kMiB), slice_bytes());
}

Job::Job(Job& whole, Limits limits) : limits_(limits), root_(whole.root_) {
  cancel_with_whole_.emplace(whole.stop_token(), [this] { Cancel(); });
}

void Job::ThrowIfCancelled() const { ThrowIfStopped(stop_token()); }

void Job::Sleep(std::chrono::nanoseconds time) const {
  SleepUnlessStopped(time, stop_token());
  ThrowIfCancelled();
}

void Job::Note(std::string note) {
  if (root_ != this) return root_->Note(std::move(note));
  const std::scoped_lock lock(notes_mutex_);
  if (std::ranges::find(notes_, note) == notes_.end()) notes_.push_back(std::move(note));
}

std::vector<std::string> Job::notes() const {
  const std::scoped_lock lock(root_->notes_mutex_);
  return root_->notes_;
}

void Job::Log(const std::string& line) const {
  if (root_->log_) root_->log_(line);
}

void Job::Reject(const BadRow& row) {
  if (!keep_) throw Error(Describe(row), row.hint);
  const std::scoped_lock lock(keep_mutex_);
  keep_(row);
}

std::string Describe(const BadRow& row) {
  std::string text = row.place;
  if (!row.unit.empty()) text += fmt::format(", {} {}", row.unit, row.number);
  if (!row.column.empty()) text += fmt::format(", column {}", Excerpt(row.column));
  return fmt::format("{}: {}{}", text, row.value ? Excerpt(*row.value) + " " : "", row.reason);
}

void ThrowIfStopped(const std::stop_token& stop) {
  if (stop.stop_requested()) throw Error(ErrorKind::kCancelled, "cancelled");
}

}  // namespace caravan
