#pragma once

#include <string>

namespace caravan::document {

/// Writes a finished page to a file on disk or in remote storage, whole or not at all, in place of
/// any that is there. A pipe, or `-` for standard output, gets it as it is.
void Save(const std::string& page, const std::string& path);

}  // namespace caravan::document
