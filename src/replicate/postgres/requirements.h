#pragma once

#include <vector>

#include "core/job.h"
#include "replicate/postgres/survey.h"

namespace caravan::replicate::wal {

/// Throws unless the server is of a kind that has one log for Caravan to decode.
void RequireDecodable(pg::Connection& session);

/// What the server's settings and the role's privileges lack.
std::vector<Problem> CheckServer(pg::Connection& session, bool needs_slot, bool needs_publication,
                                 Job& job);

}  // namespace caravan::replicate::wal
