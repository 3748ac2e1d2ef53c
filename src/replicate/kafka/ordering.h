#pragma once

// Which changes to one table have been seen before, and which have come too late to be made.

#include <cstdint>

#include "replicate/kafka/feed.h"
#include "replicate/kafka/progress.h"

namespace caravan::replicate {

/// Whether the change is new, as far as its position tells; if so, it is noted as the latest.
bool Admit(const Delivery& delivery, TableProgress& table);

/// For an admitted change that must not be made twice: whether it has been, at the same position.
/// `digest` stands for its content. Throws if it may as well be a second, equal row.
bool IsRepeat(const Delivery& delivery, uint64_t digest, TableProgress& table);

/// Throws unless the admitted change may follow those that other partitions have brought.
/// `spans_keys`: it touches more keys than the one that chose its partition.
void RequireInOrder(const Delivery& delivery, bool spans_keys, const Dialect& dialect,
                    TableProgress& table);

}  // namespace caravan::replicate
