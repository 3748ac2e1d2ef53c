#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "core/batch.h"
#include "core/job.h"
#include "core/table.h"

namespace caravan {

/// What to do about a target that exists.
enum class Mode : std::uint8_t {
  kCreate,    // Refuse it.
  kAppend,    // Add the rows.
  kReplace,   // Swap the rows and keep the table.
  kRecreate,  // Drop it and make it anew.
  kMerge,     // Replace the rows with the same key, and add the others.
};

/// One thread's way into a Sink.
class Writer {
 public:
  virtual ~Writer() = default;

  /// Slices are numbered from 0 without gaps and handed out in that order, so a writer may wait
  /// for earlier ones to end. A slice may have no batches.
  virtual void BeginSlice(int64_t /*number*/) {}
  /// Blocks while the target is busy. A row that cannot be stored exactly goes to Job::Reject().
  virtual void Write(const Batch& batch) = 0;
  virtual void EndSlice() {}
  /// Hands over what is still buffered. A writer destroyed without it abandons its rows.
  virtual void Close() {}
};

struct Staged {
  int64_t rows = 0;      // As the target counted them.
  int64_t rejected = 0;  // Given to Job::Reject() by the writers.
  int64_t bytes = 0;     // The size of the files, if there are any.
};

/// Stages one table's rows where no reader sees them. Holds next to nothing before Start() and
/// after Finish().
class Sink {
 public:
  virtual ~Sink() = default;

  /// The table or file, for people.
  [[nodiscard]] virtual std::string label() const = 0;
  [[nodiscard]] virtual Route route() const { return {}; }

  virtual void Start() {}
  /// Whether rows of this shape need no converting. Asked after Start().
  [[nodiscard]] virtual bool TakesRaw(const Table& /*rows*/) const { return false; }
  /// May be called from several threads at once, and never for a table without slices.
  virtual std::unique_ptr<Writer> OpenWriter() = 0;
  /// Called once every writer is closed and destroyed.
  virtual Staged Finish() = 0;
};

/// A database or a path that receives tables, and publishes them all or none. It must outlive its
/// sinks. Destroyed unpublished, it removes what they staged; what a killed run left is removed by
/// the next.
class Destination {
 public:
  virtual ~Destination() = default;

  /// Refuses what cannot work and changes nothing, so a dry run stops after this.
  /// `table.name` is the name at the destination.
  virtual std::unique_ptr<Sink> OpenSink(const Table& table) = 0;

  /// Makes the rows of every sink visible and durable. Called once all have finished.
  virtual void Publish() = 0;
};

}  // namespace caravan
