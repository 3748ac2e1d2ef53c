#pragma once

#include <memory>

#include "core/definition.h"
#include "warehouse/greenplum/endpoint/endpoint.h"
#include "warehouse/postgres/copy_sink.h"

namespace caravan::greenplum {

/// Serves each segment its own rows, for one statement of `load.session`. `distribution` is that
/// of the relation.
std::unique_ptr<Sink> OpenSegmentSink(postgres::Load load, Definition::Distribution distribution,
                                      Route route, Endpoint& endpoint, Job& job);

}  // namespace caravan::greenplum
