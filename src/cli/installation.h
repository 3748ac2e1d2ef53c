#pragma once

namespace caravan::cli {

/// Points the libraries at the certificates and plugins that were installed beside the program,
/// unless the environment names others. Call it before any thread starts.
void UseInstalledFiles();

}  // namespace caravan::cli
