#pragma once

// The route on which segments run a program of the caller's: see warehouse::SegmentWork.

#include <memory>

#include "warehouse/greenplum/layouts.h"
#include "warehouse/postgres/copy_sink.h"
#include "warehouse/postgres/scan.h"
#include "warehouse/segment_work.h"
#include "warehouse/warehouse.h"

namespace caravan::greenplum {

/// Throws unless the role may run programs.
Route ProgramRoute(const Cluster& cluster);

/// `scan` has one part.
std::unique_ptr<warehouse::TableSource> OpenProgramSource(postgres::Scan scan,
                                                          const Cluster& cluster,
                                                          warehouse::SegmentWork& work, Job& job);

/// `load` has a session. The server sends each row on to the segment where it belongs.
std::unique_ptr<Sink> OpenProgramSink(postgres::Load load, const Cluster& cluster,
                                      warehouse::SegmentWork& work);

}  // namespace caravan::greenplum
