#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "service/engine/sessions.h"
#include "service/engine/shared.h"
#include "service/state/runs.h"

namespace caravan::service {

/// One or more jobs of one kind, place and store, done together on one thread.
class Run {
 public:
  struct Meter {
    int64_t rows = 0;
    int64_t done = 0;
    int64_t total = 0;

    bool operator==(const Meter&) const = default;
  };

  Run(Shared& its_shared, Sessions& sessions, std::vector<Claim> its_claims, int limit);

  /// Gives each claim its result, whatever happens.
  void Perform();
  /// From any thread.
  [[nodiscard]] Meter meter();

  [[nodiscard]] const Claim& first() const { return claims.front(); }
  [[nodiscard]] const std::string& url() const { return config->places.at(first().place); }
  [[nodiscard]] const std::string& store_url() const { return config->places.at(first().store); }
  [[nodiscard]] const Cluster& cluster() const { return config->clusters.at(first().place); }
  /// Of its store, with just its tables.
  std::unique_ptr<store::Store> View();
  /// Lends `work` a session, which is cancelled with the run, and kept unless `work` throws.
  void InSession(const std::function<void(Session&)>& work);

  Shared& shared;
  const std::shared_ptr<const Config> config;
  const std::vector<Claim> claims;
  std::vector<Result> results;
  Job job;

 private:
  void Work();
  /// Gives the results the verdict that the failure calls for.
  void Judge(const Error& error);
  /// Whether the store or the place cannot be reached, which it then records.
  bool IsOutage(const Error& error);
  void LogNotes(const Job& noted, size_t& logged) const;

  Sessions& sessions_;
  std::mutex mutex_;
  std::shared_ptr<Session> session_;
};

/// The latest of that name, even if it is dropped.
std::optional<store::Head> LatestHead(const store::State& state, const TableName& name);

// The kinds of work. They fill in the results, or throw for all of them.

void BackUp(Run& run);
void Sweep(Run& run);

void Deliver(Run& run);
void RestoreVersion(Run& run);
void FinishTarget(Run& run);
void CheckTarget(Run& run);

void CopyStore(Run& run);
void Rebase(Run& run);
void Expire(Run& run);

}  // namespace caravan::service
