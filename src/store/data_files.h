#pragma once

#include <arrow/io/type_fwd.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/sink.h"
#include "core/source.h"
#include "storage/folder.h"
#include "store/commit.h"

namespace caravan::store {

/// Writes Parquet files that hold any value of their columns, each at a path from `new_path`.
/// Once the sink has finished, `files` has them.
std::unique_ptr<Sink> OpenFileSink(storage::Folder& folder, std::function<std::string()> new_path,
                                   Table rows, std::vector<File>& files, Job& job);

/// Has a slice for each row group.
std::unique_ptr<Source> OpenFileSource(storage::Folder& folder, Table rows, std::vector<File> files,
                                       Job& job);

/// Throws Damage unless `size`, which is what the folder has, is right.
void RequireSize(const storage::Folder& folder, const File& file, std::optional<int64_t> size);

/// A local handle on the file, once its size and checksum were found right. Otherwise throws.
std::shared_ptr<arrow::io::RandomAccessFile> FetchChecked(storage::Folder& folder,
                                                          const File& file);

}  // namespace caravan::store
