#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/job.h"
#include "storage/storage.h"

namespace caravan::health::query {

/// The statements in a file of SQL, without their semicolons or the comments round them. There is
/// at least one. Throws unless the file is UTF-8, of at most 2 MiB.
std::vector<std::string> ReadStatements(const storage::Entry& file, Job& job);

std::vector<std::string> SplitStatements(std::string_view sql);

/// `select`, in lower case and past any parentheses. Empty if it starts with no word.
std::string FirstWord(std::string_view statement);

/// Whether it starts as a query does. Only the server can tell that it writes nothing.
bool StartsAsQuery(std::string_view statement);

}  // namespace caravan::health::query
