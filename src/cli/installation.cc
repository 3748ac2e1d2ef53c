#include "cli/installation.h"

#include <cstdlib>
#include <filesystem>
#include <utility>

namespace caravan::cli {

void UseInstalledFiles() {
  std::error_code error;
  const auto top = std::filesystem::read_symlink("/proc/self/exe", error).parent_path() / "..";
  // Only a package has both. In /usr, the plugins would be those of another build.
  if (error || !std::filesystem::exists(top / "ssl/cacert.pem", error)) return;
  for (const auto& [variable, path] :
       {std::pair("SSL_CERT_FILE", "ssl/cacert.pem"), std::pair("SASL_PATH", "lib/sasl2")}) {
    setenv(variable, (top / path).c_str(), /*replace=*/0);
  }
}

}  // namespace caravan::cli
