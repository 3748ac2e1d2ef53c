#pragma once

#include <optional>

#include "follow/plan.h"

namespace caravan::follow {

/// Turns plans into what a Replica takes. The updates need this, and their plan, to be there.
class Updates {
 public:
  Updates(const store::Store& store, const DatabaseOptions& options, Job& job)
      : store_(store), options_(options), job_(job) {}

  warehouse::Update For(const Plan& plan);

 private:
  void AddRows(const Plan& plan, const std::optional<store::Entry>& applied,
               warehouse::Update& update);
  void AddLandings(const Plan& plan, warehouse::Update& update);
  void Vouch(const Plan& plan, const Reopen& rows);
  /// nullopt if that version of the table has expired.
  std::optional<store::Head> HeadAt(const std::string& table, store::Version version);

  const store::Store& store_;
  const DatabaseOptions& options_;
  Job& job_;
  std::optional<store::State> past_;  // The last one asked for.
};

}  // namespace caravan::follow
