#pragma once

#include <arrow/io/type_fwd.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

// The only place where the readers touch a file system.
namespace caravan::files {

struct Entry {
  enum class Type : std::uint8_t { kFile, kFolder, kPipe };  // A pipe can be read only once.

  std::string path;
  Type type = Type::kFile;
  int64_t size = 0;

  [[nodiscard]] std::string name() const { return path.substr(path.rfind('/') + 1); }
  [[nodiscard]] std::string label() const { return path == "-" ? "standard input" : path; }
};

/// nullopt if there is nothing at `path`; any other failure throws. `-` is standard input.
std::optional<Entry> Stat(const std::string& path);

/// What is in a folder, hidden entries aside, with `part-2` before `part-10`. The empty path is
/// the current folder.
std::vector<Entry> List(const std::string& folder);

/// A wait for a pipe ends with Error(kCancelled) once a stop is asked for.
std::shared_ptr<arrow::io::InputStream> OpenStream(const Entry& file, std::stop_token stop);

/// A pipe is first copied to a temporary file.
std::shared_ptr<arrow::io::RandomAccessFile> OpenSeekable(const Entry& file, std::stop_token stop);

/// The rest of `stream`, in a temporary file that has no name and so cannot be left behind.
std::shared_ptr<arrow::io::RandomAccessFile> Spool(arrow::io::InputStream& stream);

/// A stream of what `read` gives. It returns how many bytes it wrote, 0 at the end, and may throw.
std::shared_ptr<arrow::io::InputStream> StreamOf(std::function<int64_t(char*, int64_t)> read);

}  // namespace caravan::files
