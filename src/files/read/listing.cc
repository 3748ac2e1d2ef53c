#include "files/read/listing.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <ranges>
#include <set>
#include <span>

#include "core/error.h"
#include "files/read/open.h"

namespace caravan::files {
namespace {

using storage::Entry;
using storage::Shape;

/// npos if there is none. The brackets of a URL's IPv6 address are none.
size_t FirstWildcard(const std::string& path) {
  const size_t start = storage::IsRemote(path) ? path.find('/', path.find("//") + 2) : 0;
  return path.find_first_of("*?[", start);
}

std::vector<std::string> Steps(std::string_view path) {
  std::vector<std::string> steps;
  for (const auto step : std::views::split(path, '/')) {
    if (!step.empty()) steps.emplace_back(step.begin(), step.end());
  }
  return steps;
}

/// The folders of a glob that come before its first wildcard, with the last slash.
std::string FixedPart(const std::string& glob) {
  return glob.substr(0, glob.rfind('/', FirstWildcard(glob)) + 1);
}

/// _SUCCESS, _temporary and the like.
bool IsBookkeeping(const Entry& entry) {
  const std::string name = entry.name();
  return name.starts_with('_') && name.find('=') == std::string::npos;
}

bool Holds(const storage::Contents& folder, std::string_view name) {
  return std::ranges::count(folder.hidden, name) > 0 ||
         std::ranges::count(folder.entries, name, &Entry::name) > 0;
}

[[noreturn]] void FailAsStore(const std::string& folder) {
  throw Error(fmt::format("{} is a store: only its log tells which files count", folder),
              "name the store itself, and pick a table with --table");
}

[[noreturn]] void FailAsUnpublished(const std::string& folder) {
  throw Error(
      fmt::format("{} is not whole: a copy is publishing there, or was cut off while it did",
                  folder),
      "wait for that copy, or run it again");
}

/// Beside the rows of such a table lie deleted, replaced and uncommitted ones.
void RequireNoLog(const std::string& folder, const storage::Contents& contents) {
  for (const auto& [log, kind] : {std::pair("_delta_log", "a Delta table"),
                                  {".hoodie", "a Hudi table"},
                                  {"_spark_metadata", "the output of a Spark stream"}}) {
    if (!Holds(contents, log)) continue;
    throw Error(fmt::format("{} is {}: only its log tells which files count", folder, kind),
                fmt::format("export it with its own engine; '{}/**/*.parquet' reads every file, "
                            "outdated ones too",
                            folder));
  }
}

/// Adds the files at or below `entry` that match the steps of a glob.
void Collect(const Entry& entry, std::span<const std::string> steps, std::vector<Entry>& files,
             const std::stop_token& stop) {
  if (entry.shape != Shape::kFolder) {
    if (steps.empty() || (steps.size() == 1 && steps[0] == "**")) files.push_back(entry);
    return;
  }
  const storage::Contents contents = storage::Children(entry.path, stop);
  if (Holds(contents, kStoreMarker)) FailAsStore(entry.path.empty() ? "." : entry.path);
  if (Holds(contents, storage::kPublishingMarker)) FailAsUnpublished(entry.path);
  if (steps.empty()) RequireNoLog(entry.path, contents);
  const bool any_depth = steps.empty() || steps[0] == "**";
  if (any_depth && steps.size() > 1) Collect(entry, steps.subspan(1), files, stop);
  for (const Entry& child : contents.entries) {
    if (IsBookkeeping(child) && (any_depth || !steps[0].starts_with('_'))) continue;
    if (any_depth) {
      Collect(child, steps, files, stop);
    } else if (fnmatch(steps[0].c_str(), child.name().c_str(), 0) == 0) {
      Collect(child, steps.subspan(1), files, stop);
    }
  }
}

std::vector<Partition> PartitionsOf(std::string_view relative_path) {
  std::vector<Partition> partitions;
  for (const std::string& step : Steps(relative_path.substr(0, relative_path.rfind('/') + 1))) {
    if (auto partition = ParsePartition(step)) partitions.push_back(std::move(*partition));
  }
  return partitions;
}

std::optional<FileKind> KindOf(const Entry& file, std::optional<FileKind> given) {
  const auto named = FileKind::OfPath(file.path);
  if (!given) return named || file.shape != Shape::kStream ? named : FileKind{Format::kCsv};
  if (named && given->wrapping == Wrapping::kNone) given->wrapping = named->wrapping;
  return given;
}

/// Whether a file of no known format seems to hold rows all the same: `000000_0`, `a.csv.bz2`.
bool SeemsData(const Entry& file) {
  const std::string name = ToLower(file.name());
  if (name.find('.') == std::string::npos) return name.find_first_of("0123456789") < name.size();
  return std::ranges::any_of(std::array{".bz2", ".xz", ".lz4", ".snappy", ".zip", ".orc", ".avro"},
                             [&](const char* ending) { return name.ends_with(ending); });
}

[[noreturn]] void FailUnknown(const std::string& path) {
  throw Error(ErrorKind::kUsage, fmt::format("the name of {} does not tell its format", path),
              "give --format parquet, csv, tsv, jsonl or arrow, or pick files with a glob");
}

void RequireAlike(const InputFile& first, const InputFile& other) {
  const auto differ = [&](std::string_view how) {
    return Error(fmt::format("{} and {} {}", first.entry.path, other.entry.path, how),
                 "pick the files of one table with a glob, such as 'folder/*.csv'");
  };
  if (first.kind.format != other.kind.format) throw differ("have different formats");
  if (!std::ranges::equal(first.partitions, other.partitions, {}, &Partition::key,
                          &Partition::key)) {
    throw differ("are not partitioned by the same columns");
  }
}

[[noreturn]] void FailMissing(const std::string& path) {
  const bool is_glob = FirstWildcard(path) != std::string::npos;
  throw Error(is_glob ? fmt::format("no file matches {}", path)
                      : fmt::format("there is no file or folder {}", path));
}

std::string FolderName(const std::string& path) {
  return Stem(std::filesystem::absolute(path.empty() ? "." : path).lexically_normal().string());
}

}  // namespace

std::vector<InputFile> ListFiles(const std::string& path, std::optional<FileKind> kind, Job& job) {
  const std::stop_token stop = job.stop_token();
  const Entry named = storage::Inspect(path, stop);
  const bool exists = named.shape != Shape::kNothing;
  const std::string root = exists ? path : FixedPart(path);
  std::vector<Entry> entries;
  if (exists) {
    Collect(named, {}, entries, stop);
  } else if (root.empty() || storage::Inspect(root, stop).shape == Shape::kFolder) {
    Collect({root, Shape::kFolder}, Steps(path.substr(root.size())), entries, stop);
  }
  if (storage::IsRemote(path) && named.shape != Shape::kFile) {
    const auto busy = storage::FindAbove(root, storage::kPublishingMarker, stop);
    if (busy) FailAsUnpublished(*busy);
  }
  if (!exists && entries.empty()) FailMissing(path);

  std::vector<InputFile> files;
  std::vector<std::string> unknown;
  std::set<std::string> seen;  // `**` can reach a file in several ways.
  for (const Entry& entry : entries) {
    if (!seen.insert(entry.path).second) continue;
    if (const auto found = KindOf(entry, kind)) {
      files.push_back({entry, *found, PartitionsOf(entry.path.substr(root.size()))});
      RequireAlike(files.front(), files.back());
    } else {
      if (SeemsData(entry)) FailUnknown(entry.path);
      unknown.push_back(entry.path);
    }
  }
  if (entries.empty()) throw Error(fmt::format("the folder {} holds no files", path));
  if (files.empty()) FailUnknown(unknown.front());
  if (!unknown.empty()) {
    job.Note(fmt::format("left out {} of no known format, such as {}",
                         unknown.size() == 1 ? "1 file" : fmt::format("{} files", unknown.size()),
                         unknown.front()));
  }
  return files;
}

std::vector<FileSet> FindTables(const std::string& path, const ReadOptions& /*options*/,
                                const std::stop_token& stop) {
  const Shape shape = storage::Inspect(path, stop).shape;
  if (shape != Shape::kStream) {
    const std::string folder = shape == Shape::kFolder ? path : FixedPart(path);
    if (const auto store = storage::FindAbove(folder, kStoreMarker, stop)) FailAsStore(*store);
  }
  if (shape == Shape::kNothing) {
    if (FirstWildcard(path) == std::string::npos) FailMissing(path);
    return {{{.name = FolderName(FixedPart(path))}, path}};
  }
  if (shape != Shape::kFolder) return {{{.name = path == "-" ? "" : Stem(path)}, path}};
  const std::string marker = fmt::format("{}/{}", path, kTablesMarker);
  if (storage::Inspect(marker, stop).shape == Shape::kNothing)
    return {{{.name = FolderName(path)}, path}};

  std::vector<FileSet> tables;
  const storage::Contents contents = storage::Children(path, stop);
  if (Holds(contents, storage::kPublishingMarker)) FailAsUnpublished(path);
  for (const Entry& child : contents.entries) {
    const bool is_folder = child.shape == Shape::kFolder;
    if (!is_folder && !FileKind::OfPath(child.path)) continue;
    tables.push_back({ParseTableFileName(is_folder ? child.name() : Stem(child.path)), child.path});
  }
  if (tables.empty()) throw Error(fmt::format("the folder {} holds no tables", path));
  return tables;
}

}  // namespace caravan::files
