#pragma once

#include <optional>
#include <string>
#include <vector>

#include "archive/source.h"
#include "copy/request.h"
#include "files/write/destination.h"

namespace caravan::copy {

struct CopyRequest : Request {
  Mode mode = Mode::kCreate;
  warehouse::LoadOptions load;  // Its mode and key are taken from here.
  files::WriteOptions write;    // Likewise its mode, kind and CSV options.
  std::string rejects;
  std::optional<int64_t> max_rejects;
  bool dry_run = false;
  bool on_segments = false;
  std::string segment_program;  // Empty: at the path of this one.
};

struct CopiedTable {
  std::string from;
  std::string to;
  Route route;
  std::vector<Column> columns;
  int64_t source_bytes = 0;  // An estimate.
  Staged staged;
  std::shared_ptr<const archive::Scan> scan;  // Null unless it came from an archive.
};

/// Whether it asks for a second site of a store, which is store::Mirror()'s job, rather than for
/// its tables as files.
bool IsMirroring(const CopyRequest& request, Job& job);

/// Copies the tables, and publishes all or none.
std::vector<CopiedTable> Copy(CopyRequest request, Job& job);

}  // namespace caravan::copy
