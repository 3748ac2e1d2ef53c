#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/error.h"
#include "service/endpoint.h"
#include "service/views.h"

namespace caravan::service {

/// The request is at fault, and nothing was changed. Any other exception is the service's fault.
class Refusal : public Error {
 public:
  enum class Reason : std::uint8_t {
    kInvalid,
    kNotFound,
    kConflict,  // It does not fit the state that things are in.
    kBusy,      // It may be sent again later.
  };

  Refusal(Reason reason, const std::string& message, std::string hint = {})
      : Error(ErrorKind::kUsage, message, std::move(hint)), reason_(reason) {}

  [[nodiscard]] Reason reason() const { return reason_; }

 private:
  Reason reason_;
};

/// All that the API can ask and do. Safe from any thread. A call may wait for the state file's
/// disk, but never for a store or a database. A change is durable
/// when its call returns, and is logged with `actor`, the name of the caller's token.
class Service {
 public:
  struct Accepted {
    EventView view;
    bool is_new = true;
  };

  virtual ~Service() = default;

  /// As of the last reload. The address is always the first one.
  [[nodiscard]] virtual std::shared_ptr<const Endpoint> endpoint() const = 0;

  /// Checks every field. Calls that overlap share one write to the disk. The same id again is the
  /// same event, or a kConflict if it says something else.
  virtual Accepted Submit(const Event& event, const std::string& actor) = 0;
  virtual EventView GetEvent(const std::string& id) = 0;
  /// Newest first.
  virtual Page<EventView> ListEvents(const EventFilter& filter, const Paging& paging) = 0;

  virtual JobView GetJob(int64_t id) = 0;
  /// Newest first.
  virtual Page<JobView> ListJobs(const JobFilter& filter, const Paging& paging) = 0;
  /// For one that has failed, was cancelled, or is backing off.
  virtual JobView Retry(int64_t id, const std::string& actor) = 0;
  /// For one that is queued, has failed, or is running. The last ends soon after.
  virtual JobView Cancel(int64_t id, const std::string& actor) = 0;

  virtual std::vector<QueueView> ListQueues() = 0;
  virtual QueueView ChangeQueue(const std::string& name, const QueueChange& change,
                                const std::string& actor) = 0;

  /// With the throughput of the last `period`, which is at most 30 days, in at most 150 steps.
  virtual Overview GetOverview(std::chrono::seconds period) = 0;

  /// By store and name.
  virtual TablePage ListTables(const TableFilter& filter, const Paging& paging) = 0;
  /// Its latest `limit` versions before `before`, or of all if that is 0.
  virtual ChainView GetChain(const std::string& store, const std::string& table, int64_t before,
                             int limit) = 0;
  /// Queues a job that overwrites the target's table.
  virtual JobView Restore(const RestoreOrder& order, const std::string& actor) = 0;
  /// Queues a job that lets a pinned or paused table follow again. Ignores the version.
  virtual JobView Resume(const RestoreOrder& order, const std::string& actor) = 0;

  virtual std::vector<WorkerView> ListWorkers() = 0;
  /// The gravest first.
  virtual std::vector<FindingView> ListFindings() = 0;
  /// Newest first.
  virtual Page<GuardActionView> ListGuardActions(const Paging& paging) = 0;

  virtual std::vector<Metric> ListMetrics() = 0;
  /// What keeps it from accepting events; empty if nothing does.
  virtual std::string Ailment() = 0;
};

}  // namespace caravan::service
