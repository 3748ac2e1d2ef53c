#include "warehouse/postgres/sharing.h"

#include <cstdlib>

namespace caravan::postgres {

Estimate Estimate::Of(const std::string& line) {
  const auto number_after = [&](std::string_view word) {
    const size_t at = line.rfind(word);
    return at == std::string::npos ? 0 : std::strtod(line.c_str() + at + word.size(), nullptr);
  };
  return {number_after(" rows="), number_after(" width=")};
}

Sharing& Sharing::Of(Postgres& warehouse) {
  static Sharing plain;
  auto* const own = dynamic_cast<Sharing*>(&warehouse);
  return own != nullptr ? *own : plain;
}

}  // namespace caravan::postgres
