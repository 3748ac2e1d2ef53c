#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "storage/storage.h"

namespace caravan::storage {

/// A hidden folder in which other users' processes can make files for a Staging to adopt. It is
/// open to whoever knows its path, which can be neither listed nor guessed, and it is removed with
/// the Staging.
class DropFolder {
 public:
  /// `instructions` are for those processes: see ReadInstructions().
  DropFolder(Staging& staging, std::string_view instructions);

  [[nodiscard]] const std::string& path() const { return path_; }

  /// Shuts the others out, and returns the paths of their files, sorted. Where this user may, the
  /// files get the owner and permissions of its own.
  std::vector<std::string> Close();

 private:
  std::string path_;
};

// For the other side, which may be on another host.

std::string ReadInstructions(const std::string& drop_folder);
/// Its files appear as they are written, readable by the folder's owner whatever the umask is.
std::unique_ptr<Staging> DropInto(const std::string& drop_folder);

}  // namespace caravan::storage
