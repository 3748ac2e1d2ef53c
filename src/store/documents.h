#pragma once

// A store's JSON files. Each has the format's number and a checksum of itself.

#include <string>
#include <string_view>
#include <vector>

#include "store/lease.h"
#include "store/state.h"
#include "store/targets.h"

namespace caravan::store {

inline constexpr int kFormat = 1;

struct Identity {
  std::string id;
  std::string site;
};

/// A state, so that nobody need replay the log before it. At a floor it also has the entries that
/// the tables are made of, whose commits may then go.
struct Checkpoint {
  State state;
  std::vector<Entry> entries;
};

/// For Identity, Commit, Checkpoint, Lease::Held and Registration.
template <typename Document>
std::string Encode(const Document& document);

/// Throws Damage, or an Error if it is of a newer format. `file` is for the message.
template <typename Document>
Document Decode(std::string_view bytes, const std::string& file);

/// Quicker than decoding it.
bool IsCommit(std::string_view bytes, const std::string& id);

}  // namespace caravan::store
