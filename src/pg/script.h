#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace caravan::pg {

/// Cuts SQL at the semicolons that are outside quotes, comments and brackets. Statements that are
/// blank are left out.
std::vector<std::string> SplitScript(std::string_view sql);

}  // namespace caravan::pg
