#include "cli/query_options.h"

#include "cli/values.h"

namespace caravan::cli {

void AddQueryBounds(CLI::App& command, health::query::Bounds& bounds) {
  AddParsed(command, "--timeout", "TIME", "For one run of a query; by default 1m, and 0 is none",
            [&bounds](const std::string& text) { bounds.timeout = ParseDuration(text); });
  AddList(command, "--allow-function", bounds.allowed_functions, "NAME",
          "Let queries call it, although a rollback may not undo what it does");
}

}  // namespace caravan::cli
