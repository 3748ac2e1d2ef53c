#pragma once

#include <chrono>
#include <map>
#include <string>

#include "core/clock.h"
#include "core/error.h"
#include "delta/actions.h"

namespace caravan::delta {

/// A file of the table is missing, or is not what was written.
class Damage : public Error {
 public:
  using Error::Error;
};

inline int64_t ToMillis(Time time) {
  return std::chrono::floor<std::chrono::milliseconds>(time).time_since_epoch().count();
}
/// Within the years 0 to 9999, whatever a log says.
Time FromMillis(int64_t millis);

// Table properties, in Metadata::configuration.
inline constexpr const char* kCheckpointInterval = "delta.checkpointInterval";
inline constexpr const char* kLogRetention = "delta.logRetentionDuration";
inline constexpr const char* kFileRetention = "delta.deletedFileRetentionDuration";

/// A table at one version.
struct State {
  Version version = -1;  // -1 where there is no table.
  Protocol protocol;
  Metadata metadata;
  std::map<std::string, Add> files;
  std::map<std::string, Remove> removed;  // For at least file_retention().
  std::map<std::string, Txn> txns;

  /// Leaves `version` alone, since a checkpoint comes in many parts.
  void Apply(Commit commit);

  [[nodiscard]] int64_t txn(const std::string& app, int64_t otherwise = 0) const;
  /// Empty if it is not set.
  [[nodiscard]] std::string property(const std::string& name) const;

  // These are Delta's defaults where the property is missing or makes no sense.
  [[nodiscard]] int64_t checkpoint_interval() const;
  [[nodiscard]] std::chrono::seconds log_retention() const;
  /// How long a removed file stays, for readers that began before.
  [[nodiscard]] std::chrono::seconds file_retention() const;
};

/// The action that takes `file` out of the table now.
Remove Removal(const Add& file, bool data_change);

}  // namespace caravan::delta
