#include "files/read/listing.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <ranges>
#include <set>
#include <span>

#include "core/error.h"
#include "files/read/open.h"

namespace caravan::files {
namespace {

constexpr const char* kWildcards = "*?[";
constexpr std::string_view kTablesMarker = "_caravan_tables";
constexpr std::string_view kNullPartition = "__HIVE_DEFAULT_PARTITION__";

std::string PercentDecode(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    unsigned char byte = 0;
    const char* digits = text.data() + i + 1;
    const bool escaped = text[i] == '%' && i + 2 < text.size() &&
                         std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += escaped ? static_cast<char>(byte) : text[i];
    if (escaped) i += 2;
  }
  return decoded;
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
  return glob.substr(0, glob.rfind('/', glob.find_first_of(kWildcards)) + 1);
}

/// _SUCCESS, _temporary and the like.
bool IsBookkeeping(const Entry& entry) {
  const std::string name = entry.name();
  return name.starts_with('_') && name.find('=') == std::string::npos;
}

/// Adds the files at or below `entry` that match the steps of a glob.
void Collect(const Entry& entry, std::span<const std::string> steps, std::vector<Entry>& files) {
  if (entry.type != Entry::Type::kFolder) {
    if (steps.empty() || (steps.size() == 1 && steps[0] == "**")) files.push_back(entry);
    return;
  }
  const bool any_depth = steps.empty() || steps[0] == "**";
  if (any_depth && steps.size() > 1) Collect(entry, steps.subspan(1), files);
  for (const Entry& child : List(entry.path)) {
    if (IsBookkeeping(child) && (any_depth || !steps[0].starts_with('_'))) continue;
    if (any_depth) {
      Collect(child, steps, files);
    } else if (fnmatch(steps[0].c_str(), child.name().c_str(), 0) == 0) {
      Collect(child, steps.subspan(1), files);
    }
  }
}

std::vector<Partition> PartitionsOf(std::string_view relative_path) {
  std::vector<Partition> partitions;
  for (const std::string& step : Steps(relative_path.substr(0, relative_path.rfind('/') + 1))) {
    const size_t equals = step.find('=');
    if (equals == 0 || equals == std::string::npos) continue;
    const std::string value = step.substr(equals + 1);
    partitions.push_back({PercentDecode(step.substr(0, equals))});
    if (value != kNullPartition) partitions.back().value = PercentDecode(value);
  }
  return partitions;
}

std::optional<FileKind> KindOf(const Entry& file, std::optional<FileKind> given) {
  const auto named = FileKind::OfPath(file.path);
  if (!given) return named || file.type != Entry::Type::kPipe ? named : FileKind{Format::kCsv};
  if (named && given->wrapping == Wrapping::kNone) given->wrapping = named->wrapping;
  return given;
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
  const bool is_glob = path.find_first_of(kWildcards) != std::string::npos;
  throw Error(is_glob ? fmt::format("no file matches {}", path)
                      : fmt::format("there is no file or folder {}", path));
}

std::string FolderName(const std::string& path) {
  return Stem(std::filesystem::absolute(path.empty() ? "." : path).lexically_normal().string());
}

}  // namespace

std::vector<InputFile> ListFiles(const std::string& path, std::optional<FileKind> kind, Job& job) {
  const auto named = Stat(path);
  const std::string root = named ? path : FixedPart(path);
  std::vector<Entry> entries;
  if (named) {
    Collect(*named, {}, entries);
  } else if (root.empty() || Stat(root)) {
    Collect({root, Entry::Type::kFolder}, Steps(path.substr(root.size())), entries);
  }
  if (!named && entries.empty()) FailMissing(path);

  std::vector<InputFile> files;
  std::vector<std::string> unknown;
  std::set<std::string> seen;  // `**` can reach a file in several ways.
  for (const Entry& entry : entries) {
    if (!seen.insert(entry.path).second) continue;
    if (const auto found = KindOf(entry, kind)) {
      files.push_back({entry, *found, PartitionsOf(entry.path.substr(root.size()))});
      RequireAlike(files.front(), files.back());
    } else {
      unknown.push_back(entry.path);
    }
  }
  if (entries.empty()) throw Error(fmt::format("the folder {} holds no files", path));
  if (files.empty()) {
    throw Error(ErrorKind::kUsage,
                fmt::format("the name of {} does not tell its format", unknown.front()),
                "give --format parquet, csv, tsv, jsonl or arrow");
  }
  if (!unknown.empty()) {
    job.Note(fmt::format("left out {} of no known format, such as {}",
                         unknown.size() == 1 ? "1 file" : fmt::format("{} files", unknown.size()),
                         unknown.front()));
  }
  return files;
}

std::vector<FileSet> FindTables(const std::string& path, const ReadOptions& /*options*/) {
  const auto entry = Stat(path);
  if (!entry) {
    if (path.find_first_of(kWildcards) == std::string::npos) FailMissing(path);
    return {{{.name = FolderName(FixedPart(path))}, path}};
  }
  if (entry->type != Entry::Type::kFolder) return {{{.name = path == "-" ? "" : Stem(path)}, path}};
  if (!Stat(fmt::format("{}/{}", path, kTablesMarker))) return {{{.name = FolderName(path)}, path}};

  std::vector<FileSet> tables;
  for (const Entry& child : List(path)) {
    const bool is_folder = child.type == Entry::Type::kFolder;
    if (!is_folder && !FileKind::OfPath(child.path)) continue;
    const std::string label = PercentDecode(is_folder ? child.name() : Stem(child.path));
    tables.push_back({TableName::Parse(label), child.path});
  }
  if (tables.empty()) throw Error(fmt::format("the folder {} holds no tables", path));
  return tables;
}

}  // namespace caravan::files
