#pragma once

#include <memory>

#include "core/job.h"
#include "core/source.h"
#include "files/read/narrowable.h"

namespace caravan::files {

/// What `selection` asks for of `files`.
/// - For a `query`, what it needs of `files` is first loaded into DuckDB.
/// - For a `where`, DuckDB only says which rows meet it, a batch at a time, so their values, types
///   and line numbers are just as without it.
std::unique_ptr<Source> Apply(const Selection& selection, std::unique_ptr<Narrowable> files,
                              Job& job);

}  // namespace caravan::files
