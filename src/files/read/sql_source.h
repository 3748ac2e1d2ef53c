#pragma once

#include <memory>

#include "core/job.h"
#include "core/source.h"
#include "files/read/narrowable.h"

namespace caravan::files {

/// The rows of `files` that meet `selection.where`. DuckDB only says which they are, a batch at a
/// time, so their values, types and line numbers are just as without it.
std::unique_ptr<Source> Filter(std::unique_ptr<Narrowable> files, const Selection& selection,
                               Job& job);

/// The result of `selection.query`. What it needs of `files` is first loaded into DuckDB.
std::unique_ptr<Source> Query(std::unique_ptr<Narrowable> files, const Selection& selection,
                              Job& job);

}  // namespace caravan::files
