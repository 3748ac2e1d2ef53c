#pragma once

// What storage.h, input.h and folder.h do when their path is a URL.

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "storage/folder.h"
#include "storage/remote/download.h"
#include "storage/storage.h"

namespace caravan::storage::remote {

Entry Inspect(const std::string& url, const std::stop_token& stop);
/// In no order.
Contents Children(const std::string& url, const std::stop_token& stop);
std::vector<std::string> List(const std::string& url, const std::stop_token& stop);
std::optional<std::string> FindAbove(const std::string& url, std::string_view name,
                                     const std::stop_token& stop);
Download Locate(Entry file, const std::stop_token& stop);

std::unique_ptr<Staging> StageFile(const std::string& url, IfExists if_exists,
                                   const std::stop_token& stop);
std::unique_ptr<Staging> StageFolder(const std::string& url, IfExists if_exists,
                                     const std::stop_token& stop);

std::unique_ptr<Folder> OpenFolder(const std::string& url, const std::stop_token& stop);

}  // namespace caravan::storage::remote
