#pragma once

// One load of a table, whose rows are staged in parts by other processes.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "warehouse/warehouse.h"

namespace caravan::warehouse {

/// The user's own SQL for a load.
struct LoadScripts {
  std::string create_clause;  // Follows the columns of a new table.
  std::string before;         // These two run in the publishing transaction.
  std::string after;
};

/// All that another process needs to stage a part.
struct Dock {
  std::string host;
  std::string port;
  std::string ip;
  std::string session_name;          // The application_name by which its sessions can be ended.
  TableName relation;                // Hidden, as is the next.
  TableName receipts;                // Has a row for each part that is staged.
  TableName target;                  // For messages.
  std::vector<std::string> columns;  // The target's, for each of the rows'. Empty if generated.
};

/// One of a stream's numbered loads.
struct Epoch {
  std::string stream;
  int64_t number = 0;
};

/// Destroyed unpublished, it ends the stagers' sessions and drops what they staged.
class SharedLoad {
 public:
  /// `rows.name` is the target's. Returns null if that exists, and `only_if_new`.
  static std::unique_ptr<SharedLoad> Open(Warehouse& warehouse, const Table& rows,
                                          const LoadOptions& options, const LoadScripts& scripts,
                                          bool only_if_new);

  virtual ~SharedLoad() = default;

  [[nodiscard]] virtual const Dock& dock() const = 0;
  /// Throws unless the parts hold just that many rows. Returns false, and changes nothing, if the
  /// table has had that epoch.
  virtual bool Publish(int64_t rows, const std::optional<Epoch>& epoch) = 0;
};

/// One attempt at one part. Destroyed without Commit(), it stages nothing.
class Stager {
 public:
  /// From this size on, a part takes the quickest route whatever that costs to set up.
  static const int64_t kManyBytes;

  /// `warehouse` is opened as the dock says, and must outlive it. `bytes` is the size of the part,
  /// or at least kManyBytes.
  static std::unique_ptr<Stager> Open(Warehouse& warehouse, const Dock& dock, int64_t bytes);

  virtual ~Stager() = default;

  [[nodiscard]] virtual Route route() const = 0;
  virtual void Write(const Batch& batch) = 0;
  /// Of all attempts at a part, only the first to come here is kept. Returns that one's count of
  /// rows, or throws if it was of another `generation`, whose parts may be cut in other places.
  virtual int64_t Commit(int part, int generation) = 0;
};

/// Runs a user's statements, all or none. A single one may be one that cannot be in a transaction.
void RunScript(Warehouse& warehouse, const std::string& sql);

}  // namespace caravan::warehouse
