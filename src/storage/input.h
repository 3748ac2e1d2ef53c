#pragma once

#include <arrow/io/type_fwd.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>
#include <vector>

#include "storage/storage.h"

namespace caravan::storage {

/// A wait for a pipe ends with Error(kCancelled) once a stop is asked for.
std::shared_ptr<arrow::io::InputStream> OpenStream(const Entry& file, std::stop_token stop);

/// A pipe is first copied to a temporary file.
std::shared_ptr<arrow::io::RandomAccessFile> OpenSeekable(const Entry& file,
                                                          std::stop_token stop = {});

struct Extent {
  int64_t offset = 0;
  int64_t length = 0;
};

/// A view of `file` in which many small reads of these extents are cheap: those of a remote file
/// are fetched now, into a temporary file. Any other file is returned as it is.
std::shared_ptr<arrow::io::RandomAccessFile> Prefetch(
    std::shared_ptr<arrow::io::RandomAccessFile> file, const std::vector<Extent>& extents);

/// The rest of `stream`, in a temporary file that has no name and so cannot be left behind.
std::shared_ptr<arrow::io::RandomAccessFile> Spool(arrow::io::InputStream& stream);

/// A stream of what `read` gives. It returns how many bytes it wrote, 0 at the end, and may throw.
std::shared_ptr<arrow::io::InputStream> StreamOf(std::function<int64_t(char*, int64_t)> read);

}  // namespace caravan::storage
