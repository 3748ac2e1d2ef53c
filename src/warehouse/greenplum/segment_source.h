#pragma once

#include <memory>

#include "warehouse/greenplum/endpoint/endpoint.h"
#include "warehouse/postgres/copy_source.h"

namespace caravan::greenplum {

/// Has every segment send its rows of `scan`, which has one part, straight to the endpoint.
std::unique_ptr<warehouse::TableSource> OpenSegmentSource(postgres::Scan scan, Route route,
                                                          Endpoint& endpoint, Job& job);

}  // namespace caravan::greenplum
