#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/job.h"
#include "core/sink.h"
#include "core/source.h"

namespace caravan::pg {
struct Address;
}  // namespace caravan::pg

namespace caravan::warehouse {

class Backup;
class Replica;
class Schemas;
class SegmentWork;

/// How to reach a warehouse's rows.
struct Access {
  std::string route;  // Empty: the fastest that works.
  /// Read just the rows that row-level security shows, instead of failing.
  bool row_security = false;

  // The endpoint that Greenplum's segments call.
  std::string listen;      // ADDRESS, ADDRESS:PORT or ADDRESS:FIRST-LAST, with any part left out.
  std::string advertise;   // The name that they dial, if it is not the address.
  std::string tls_folder;  // Of certificates for gpfdists.
  bool allow_plaintext = false;

  SegmentWork* on_segments = nullptr;  // If set, Greenplum hands every table to it.
};

/// Which tables to read, as the user wrote them. No `tables` means the whole database.
struct TableChoice {
  std::vector<std::string> tables;
  std::vector<std::string> excluded;
};

struct LoadOptions {
  Mode mode = Mode::kCreate;
  std::vector<std::string> key;  // For a merge, or a new table's primary key.
  bool truncate = false;         // Replace by TRUNCATE: faster, but readers may see no rows.
  /// The source may be reading the target, so the target is not locked until it has finished.
  bool lock_late = false;
  bool keeps_rejects = false;

  // For a new table.
  std::vector<std::string> distributed_by;
  bool reference = false;  // A copy on every node.
  std::string colocate_with;
  std::string with;  // `appendonly=true, compresstype=zstd`
  /// Also give it the source's owner, grants and tablespaces, as a restore does.
  bool faithful = false;
  bool no_owner = false;
  bool no_grants = false;
  std::map<std::string, std::string> tablespaces;  // The source's, and the one to use for it.
};

/// A table's rows under a snapshot, open to questions in SQL.
class Rows {
 public:
  virtual ~Rows() = default;

  /// Runs `before`, the rows as a subquery called t, and `after`. NULL is nullopt.
  virtual std::vector<std::vector<std::optional<std::string>>> Ask(const std::string& before,
                                                                   const std::string& after) = 0;
};

/// A Source whose rows a server can also work on where they are.
class TableSource : public Source, public Rows {};

/// One database, whatever its kind. It must outlive what it opens.
class Warehouse {
 public:
  /// Connects, and finds out which kind it is.
  static std::unique_ptr<Warehouse> Open(const std::string& url, const Access& access, Job& job);
  static std::unique_ptr<Warehouse> Open(const pg::Address& server, const Access& access, Job& job);

  virtual ~Warehouse() = default;

  /// The same for two Warehouses only if they are one database.
  [[nodiscard]] virtual std::string identity() const = 0;
  /// Names the database across restarts and failovers: `7301846125/shop`.
  virtual std::string LastingIdentity() = 0;

  /// The tables as of one moment, or the one source for `selection.query`. They hold their
  /// snapshot and locks until all are destroyed.
  virtual std::vector<std::unique_ptr<TableSource>> OpenSources(const TableChoice& choice,
                                                                const Selection& selection) = 0;

  /// Its columns, key and distribution; nullopt if there is no such table.
  virtual std::optional<Table> Describe(const TableName& name) = 0;

  virtual std::unique_ptr<Destination> OpenDestination(const LoadOptions& options) = 0;

  virtual std::unique_ptr<Backup> OpenBackup() = 0;
  virtual std::unique_ptr<Replica> OpenReplica(const LoadOptions& options) = 0;
  virtual std::unique_ptr<Schemas> OpenSchemas(const LoadOptions& options) = 0;
};

}  // namespace caravan::warehouse
