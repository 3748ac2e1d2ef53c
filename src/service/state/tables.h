#pragma once

// What the state file knows of the stores' tables, and of each target's place in them.

#include <cstdint>
#include <string>

#include "follow/target.h"
#include "service/state/state_file.h"
#include "store/state.h"

namespace caravan::service {

/// Adds it if it is new.
int64_t TableId(const Books& books, const std::string& store, const TableName& name);
/// Empty for 0.
TableName NameOfTable(const Books& books, int64_t table);

/// Does nothing if a later head is known. Returns the table's id.
int64_t NoteHead(const Books& books, const std::string& store, const store::Head& head);
Link LinkOf(const store::Entry& entry);
void NoteLink(const Books& books, int64_t table, const Link& link);
void NoteStanding(const Books& books, int64_t table, const std::string& target,
                  const follow::Standing& standing);

/// Makes its targets those of the configuration.
void AlignTargets(const Books& books, int64_t table);
/// Queues a restore for each target that is behind and has none.
void CatchUp(const Books& books, int64_t table);
/// Call it when the table, its positions or its jobs have changed.
void UpdateLag(const Books& books, int64_t table);

/// For a table that its store no longer has.
void ForgetTable(const Books& books, int64_t table);
void ForgetStore(const Books& books, const std::string& store);

}  // namespace caravan::service
