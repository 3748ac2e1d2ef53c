#pragma once

#include "core/job.h"

namespace caravan::spark {

/// Does one job for the connector's jar, over standard input and output: see
/// docs/spark-protocol.md. Returns false if it failed, which the jar has then been told.
bool Serve(Job& job);

}  // namespace caravan::spark
