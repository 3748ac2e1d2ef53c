#pragma once

#include <condition_variable>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "service/config/config.h"
#include "service/state/sqlite.h"
#include "storage/posix.h"

namespace caravan::service {

/// One transaction on the state file, with the configuration that goes with it.
struct Books {
  sqlite::Connection& db;
  const Config& config;
  Time now;
};

/// The service's SQLite file, which one process has at a time. Safe from any thread.
class StateFile {
 public:
  using Work = std::function<void(const Books&)>;

  /// Makes it if it is missing.
  explicit StateFile(std::shared_ptr<const Config> config);
  /// Throws unless it could be opened or made. It may be in use.
  static void Check(const std::string& path);

  /// All of `work` or, if that throws, none. It may run on another thread, and share its commit
  /// with other calls. Once this returns, it outlasts the process.
  void Write(const Work& work) { Post(work, /*durable=*/false); }
  /// The same, and it also outlasts the machine.
  void WriteDurably(const Work& work) { Post(work, /*durable=*/true); }
  /// Sees one moment, and neither waits for a writer nor holds one up.
  void Read(const Work& work);

  /// `adapt` is given the new configuration, as is all work after it.
  void Reconfigure(std::shared_ptr<const Config> config, const Work& adapt);
  [[nodiscard]] std::shared_ptr<const Config> config() const;
  /// Why the last commit that changed something failed; empty if it did not.
  [[nodiscard]] std::string ailment() const;
  /// Closes the readers' connections, for their memory.
  void Trim();

 private:
  struct Posted {
    const Work& work;
    bool durable;
    std::shared_ptr<const Config> config;  // To change to.
    bool done = false;
    std::exception_ptr failure;
  };

  void Post(const Work& work, bool durable, std::shared_ptr<const Config> config = nullptr);
  void Commit(const std::vector<Posted*>& group);
  void Apply(Posted& posted, std::shared_ptr<const Config>& config);

  std::string path_;
  storage::Descriptor lock_;  // Closed last, since that drops SQLite's own locks.
  sqlite::Connection writer_;
  bool syncs_ = true;

  mutable std::mutex mutex_;
  std::condition_variable committed_;
  std::shared_ptr<const Config> config_;
  std::vector<Posted*> waiting_;
  bool is_committing_ = false;
  std::string ailment_;
  std::vector<std::unique_ptr<sqlite::Connection>> readers_;
};

}  // namespace caravan::service
