#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "archive/fresh_file.h"
#include "archive/intake/shredder.h"
#include "archive/intake/sieve.h"
#include "archive/intake/spool.h"
#include "core/job.h"

namespace caravan::archive::intake {

/// The rows of one commit, on their way from records to finished files in a local spool.
///
/// All days share one budget of memory. Past it, records go to the spool as they are, and come back
/// when their day has enough for a file, or at the end. So a day costs no open writer, and however
/// many days there are, none is cut into small files.
class Load {
 public:
  struct Sizes {
    int64_t waiting = 0;  // Records in memory, of all days.
    int64_t lot = 0;      // Records that make a file.
  };
  struct File {
    delta::Add entry;
    Spool::Ticket ticket;
  };

  Load(const std::string& spool_folder, Sizes sizes, const Shredding& how, Surveyor& surveyor);

  /// Takes what was kept of so many messages. The caller's thread makes the files that are then
  /// due. Safe from any thread.
  void Add(Sifted sifted, int64_t messages);
  /// Makes files of all that still waits, on the job's threads. Nothing may be added any more.
  void Finish(Job& job);

  [[nodiscard]] int64_t spooled_bytes() const { return spool_.bytes(); }
  [[nodiscard]] size_t days() const;

  // After Finish():
  [[nodiscard]] const Counts& counts() const { return counts_; }
  [[nodiscard]] const std::vector<File>& files() const { return files_; }
  [[nodiscard]] FreshFile Read(const File& file) const;

 private:
  /// Records of one day.
  struct Lot {
    struct Spilled {
      Spool::Ticket ticket;
      int64_t bytes = 0;  // Before it was compressed.
    };
    std::vector<Spilled> spilled;
    std::vector<std::string> blocks;
    int64_t bytes = 0;
    int64_t held = 0;  // Of them, in `blocks`.
  };
  using Lots = std::map<Day, Lot>;

  void MakeRoom(Lots& due);
  void Spill(Lot& lot);
  void MakeFiles(Day day, Lot lot);

  Sizes sizes_;
  const Shredding& how_;
  Surveyor& surveyor_;
  Spool spool_;
  mutable std::mutex mutex_;
  Lots lots_;
  int64_t held_ = 0;
  std::vector<File> files_;
  Counts counts_;
};

}  // namespace caravan::archive::intake
