#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace caravan {

struct Limits {
  int jobs = 1;
  int64_t memory = int64_t{256} << 20;  // Resident bytes, for the whole process.
  int64_t max_rate = 0;                 // Bytes a second; 0 is no limit.

  /// What one worker's source and sink may hold between them.
  [[nodiscard]] int64_t worker_bytes() const;
  /// How much uncompressed data a slice should cover.
  [[nodiscard]] int64_t slice_bytes() const;
  /// The same for an input of unknown length, of which `so_far` has been cut. Slices start small,
  /// so that a short input keeps every thread busy too.
  [[nodiscard]] int64_t slice_bytes(int64_t so_far) const;
};

/// The way that rows take out of a warehouse or into one.
struct Route {
  std::string name;  // Empty for files.
  std::string reason;
};

/// A row that cannot be copied exactly.
struct BadRow {
  std::string place;      // As in Origin.
  std::string_view unit;  // As in Origin.
  int64_t number = 0;
  std::string column;                // Empty if the whole row is at fault.
  std::optional<std::string> value;  // The cell's text, if it is known and not NULL.
  std::string reason;                // "is not an integer", or a sentence if there is no value.
  std::string hint;
  std::string record;  // The whole row, for the rejects file.
};

/// Counters that another thread may read while the job runs.
struct Progress {
  std::atomic<int64_t> rows{0};
  std::atomic<int64_t> done{0};   // Of `total`, in the sources' own units.
  std::atomic<int64_t> total{0};  // 0 if unknown.
};

/// What all parts of one running command share. Safe to use from any thread.
class Job {
 public:
  explicit Job(Limits limits = {}) : limits_(limits) {}

  /// A part of `whole` that may fail alone. It is cancelled with it, and shares its progress,
  /// notes and log.
  Job(Job& whole, Limits limits);

  [[nodiscard]] const Limits& limits() const { return limits_; }
  [[nodiscard]] Progress& progress() { return root_->progress_; }

  /// Every wait ends soon after Cancel(), with Error(kCancelled).
  void Cancel() { stop_.request_stop(); }
  [[nodiscard]] std::stop_token stop_token() const { return stop_.get_token(); }
  void ThrowIfCancelled() const;
  void Sleep(std::chrono::nanoseconds time) const;

  /// Adds a line to the closing summary, once however often it is given.
  void Note(std::string note);
  [[nodiscard]] std::vector<std::string> notes() const;

  /// Says a line at once, for a job that runs until it is stopped.
  void Log(const std::string& line) const;
  /// Call it before any work starts. `log` is called from any thread.
  void LogTo(std::function<void(const std::string&)> log) { log_ = std::move(log); }

  /// From now on Reject() hands rows to `keep`, one call at a time. Call it before any work starts.
  void KeepRejects(std::function<void(const BadRow&)> keep) { keep_ = std::move(keep); }
  [[nodiscard]] bool keeps_rejects() const { return keep_ != nullptr; }
  /// Sets the row aside, and the caller goes on without it; or throws an Error that describes it.
  void Reject(const BadRow& row);

 private:
  Limits limits_;
  Job* root_ = this;
  Progress progress_;
  std::stop_source stop_;
  std::optional<std::stop_callback<std::function<void()>>> cancel_with_whole_;
  std::function<void(const std::string&)> log_;
  mutable std::mutex notes_mutex_;
  std::vector<std::string> notes_;
  std::mutex keep_mutex_;
  std::function<void(const BadRow&)> keep_;
};

/// `orders.csv, line 7, column "qty": "x" is not an integer`
std::string Describe(const BadRow& row);

/// Throws Error(kCancelled) if a stop was asked for.
void ThrowIfStopped(const std::stop_token& stop);

}  // namespace caravan
