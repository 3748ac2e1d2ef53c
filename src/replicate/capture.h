#pragma once

#include <string>
#include <vector>

#include "core/error.h"
#include "core/job.h"
#include "core/names.h"

namespace caravan::store {
class Store;
}

namespace caravan::replicate {

class Journal;

/// A failure that trying again would not mend, such as a lost position or an unreadable message.
class Refusal : public Error {
 public:
  using Error::Error;
};

/// What a capture is about to do.
struct Plan {
  std::string stream;              // Its name in the store, the same from run to run.
  std::vector<TableName> tables;   // As far as they are known yet.
  std::vector<std::string> steps;  // What it will change at the source, for --dry-run.
};

/// A source of changes without end: a database's log, or Kafka topics.
class Capture {
 public:
  virtual ~Capture() = default;

  /// For people; never with a secret.
  [[nodiscard]] virtual std::string label() const = 0;
  /// A folder's name, for when the user gives no store.
  [[nodiscard]] virtual std::string default_store() const = 0;

  /// Checks all that can be checked, and changes nothing. `store` is null if there is none yet, and
  /// `store_id` is the id that it has or will have. Any error ends the command.
  virtual Plan Prepare(const store::Store* store, const std::string& store_id, Job& job) = 0;

  /// Goes on from the journal's position until `job` is cancelled; or with `until_caught_up`, until
  /// it has committed, whole, all that the source had at the start. After an error other than a
  /// Refusal or one of usage, it is called again with a new journal and a new job.
  virtual void Run(Journal& journal, bool until_caught_up, Job& job) = 0;
};

}  // namespace caravan::replicate
