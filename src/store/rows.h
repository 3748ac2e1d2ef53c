#pragma once

// The rows of a store's tables. Sources need their Store for as long as they live, and check each
// file against its checksum before they hand over a row of it.

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "changes/fold.h"
#include "core/source.h"
#include "store/store.h"

namespace caravan::store {

/// The table as it is after `chain`, which is a snapshot and any entries of changes. Needs no
/// database. Its table() has the last entry's definition, and the weight of the rows.
std::unique_ptr<Source> ReadTable(const Store& store, std::span<const Entry> chain, Job& job);

/// The changes of `entries`, folded into as few steps as can be, with the columns of the last
/// entry's definition. A step is folded when it is asked for, and its rows are read just once.
std::vector<std::function<changes::Step()>> ReadChanges(const Store& store,
                                                        std::span<const Entry> entries, Job& job);

/// Files just as they are. `rows` has some or all of their columns.
std::unique_ptr<Source> ReadFiles(const Store& store, Table rows, std::vector<File> files,
                                  Job& job);

/// Throws, naming the file, if one is missing or damaged. Remote files are checked by their size
/// here, so as not to fetch them twice.
void RequireWhole(const Store& store, std::span<const File> files, Job& job);

}  // namespace caravan::store
