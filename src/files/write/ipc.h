#pragma once

#include <memory>

#include "files/write/encoding.h"

namespace caravan::files {

/// Arrow IPC: the stream format for a stream, and otherwise the file format.
std::unique_ptr<Encoding> MakeIpcEncoding(std::shared_ptr<arrow::Schema> schema,
                                          const Target& target);

}  // namespace caravan::files
