#include "files/write/old_folder.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "core/error.h"
#include "files/file_names.h"
#include "storage/input.h"

namespace caravan::files {
namespace {

std::string_view LastPart(std::string_view name) {
  if (name.ends_with('/')) name.remove_suffix(1);
  return name.substr(name.rfind('/') + 1);
}

bool IsHidden(std::string_view name) {
  return name.starts_with('.') || name.starts_with('_') ||
         name.find("/.") != std::string_view::npos || name.find("/_") != std::string_view::npos;
}

/// What Caravan, Hadoop and the Finder leave beside data, and that means nothing without it.
bool IsMarker(std::string_view name) {
  return name == kTablesMarker || name == "_SUCCESS" || name == ".DS_Store" ||
         (name.starts_with('.') && name.ends_with(".crc"));
}

/// `a=` and `b=` for `a=1/b=2/part.csv`.
std::vector<std::string> PrefixesOf(std::string_view name) {
  std::vector<std::string> prefixes;
  for (size_t slash = 0; (slash = name.find('/')) != std::string_view::npos;) {
    prefixes.emplace_back(name.substr(0, std::min(name.find('='), slash) + 1));
    name.remove_prefix(slash + 1);
  }
  return prefixes;
}

std::string DescribePartitions(const std::vector<std::string>& prefixes) {
  return prefixes.empty() ? "no partitions" : fmt::format("folders {}", fmt::join(prefixes, "/"));
}

}  // namespace

OldFolder::OldFolder(std::string path, FileKind kind, bool many_tables, std::stop_token stop)
    : path_(std::move(path)), kind_(kind), many_tables_(many_tables), stop_(std::move(stop)) {
  if (storage::Inspect(path_, stop_).shape != storage::Shape::kFolder) return;
  names_ = storage::List(path_, stop_);
  for (const std::string& name : names_) {
    if (LastPart(name) != kStoreMarker) continue;
    throw Error(fmt::format("will not write to {}: it holds the store {}", path_,
                            Excerpt(name.substr(0, name.rfind('/')))),
                "write to another folder");
  }
}

void OldFolder::RequireReplaceable() const {
  for (const std::string& name : names_) {
    const std::string_view last = LastPart(name);
    const bool is_table = many_tables_ && name.find('/') + 1 == name.size() && !IsHidden(name);
    const bool is_partition = last.find('=') != std::string_view::npos;
    if (name.ends_with('/') ? is_table || is_partition : IsData(last) || IsMarker(last)) continue;
    throw Error(fmt::format("will not replace {}: it holds {}, which is not {} data", path_,
                            Excerpt(name), FileKind{kind_.format}.extension()),
                "move that away, or write to another folder");
  }
  RequireSameNumberOfTables("replace");
}

void OldFolder::RequireAppendable(const FilePlan& plan,
                                  const std::vector<std::string>& prefixes) const {
  RequireSameNumberOfTables("append to");
  const auto refuse = [&](const std::string& reason, std::string hint) {
    throw Error(fmt::format("cannot append to {}: {}", plan.label, reason), std::move(hint));
  };
  if (many_tables_) {
    const std::string file = std::string(LastPart(plan.folder)) + kind_.extension();
    if (Has(file)) {
      refuse(fmt::format("that table is the single file {}", file),
             fmt::format("move the file into a folder {} beside it", plan.folder));
    }
  }
  std::string sample;
  const auto first = std::ranges::lower_bound(names_, plan.folder);
  for (const std::string& path : std::ranges::subrange(first, names_.end())) {
    if (!path.starts_with(plan.folder)) break;
    const std::string name = path.substr(plan.folder.size());
    if (name == "_delta_log/") refuse("it is a Delta table", "write to another folder");
    const auto kind = FileKind::OfPath(name);
    if (!kind || IsHidden(name)) continue;
    if (kind != kind_) {
      refuse(
          fmt::format("it holds {}, and the new files are {}", Excerpt(name), kind_.extension()),
          fmt::format("give --format {}, or write to another folder", kind->extension().substr(1)));
    }
    if (PrefixesOf(name) != prefixes) {
      refuse(fmt::format("it has {}, and this copy has {}", DescribePartitions(PrefixesOf(name)),
                         DescribePartitions(prefixes)),
             "give the same --partition-by as before");
    }
    sample = path;
  }
  if (sample.empty()) return;
  std::string mismatch;
  try {
    mismatch = plan.encoding->Mismatch(storage::OpenSeekable({path_ + "/" + sample}, stop_));
  } catch (const std::exception& error) {
    refuse(fmt::format("cannot read {}: {}", sample, error.what()), "move that file away");
  }
  if (!mismatch.empty()) {
    refuse(fmt::format("{} differs: {}", sample, mismatch),
           "make them agree with --columns and --cast, or write to another folder");
  }
}

std::vector<std::string> OldFolder::Stems() const {
  std::vector<std::string> stems;
  for (const std::string& name : names_) {
    if (IsHidden(name) || name.find('/') < name.size() - 1) continue;
    stems.push_back(name.ends_with('/') ? std::string(LastPart(name)) : Stem(name));
  }
  return stems;
}

/// Only the usual endings count: a `.txt` or `.json` file may well be someone's notes.
bool OldFolder::IsData(std::string_view name) const {
  const auto kind = FileKind::OfPath(name);
  return kind && kind->format == kind_.format && ToLower(name).ends_with(kind->extension());
}

bool OldFolder::Has(std::string_view name) const {
  return std::binary_search(names_.begin(), names_.end(), name);
}

void OldFolder::RequireSameNumberOfTables(std::string_view verb) const {
  if (Has(kTablesMarker) == many_tables_ || names_.empty()) return;
  throw Error(fmt::format("will not {} {}: it {}", verb, path_,
                          many_tables_ ? "was not written as a folder of tables"
                                       : "holds several tables, and this copy has one"),
              "write to another folder");
}

}  // namespace caravan::files
