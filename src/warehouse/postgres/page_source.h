#pragma once

#include <memory>

#include "warehouse/postgres/copy_source.h"
#include "warehouse/warehouse.h"

namespace caravan::postgres {

inline constexpr const char* kPagesRoute = "pages";

/// Throws unless the role can fetch pages.
void RequirePages(pg::Connection& session);

/// Reads a table's heap pages through pageinspect and decodes them here, which spares the server
/// most of its work. Whatever cannot be judged from a page alone goes through COPY.
std::unique_ptr<warehouse::TableSource> OpenPageSource(Scan scan, Job& job);

/// The same for one range of the scan's only part, in the snapshot's own session.
Route ReadPages(Scan scan, PageRange range, Job& job, const BatchHandler& handle);

}  // namespace caravan::postgres
