#pragma once

// Each action as the protocol spells it, such as `{"add": {...}}`. Commits hold them as lines, and
// checkpoints as rows.

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "delta/actions.h"

namespace caravan::delta {

nlohmann::json ToJson(const Protocol& protocol);
nlohmann::json ToJson(const Metadata& metadata);
nlohmann::json ToJson(const Txn& txn);
nlohmann::json ToJson(const Remove& remove);
nlohmann::json ToJson(const Add& add);

/// Passes over kinds and members that it does not know. Throws if one has the wrong type.
void AddAction(const nlohmann::json& action, Commit& commit);

std::string EncodeCommit(const Commit& commit);
/// Throws Damage, which names `place`.
Commit DecodeCommit(std::string_view bytes, const std::string& place);

}  // namespace caravan::delta
