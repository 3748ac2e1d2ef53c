#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "files/write/file_sink.h"

namespace caravan::files {

/// What a target folder holds already, and whether a copy may replace it or add to it.
class OldFolder {
 public:
  /// Lists `path`, which need not exist. `kind` and `many_tables` describe the copy.
  OldFolder(std::string path, FileKind kind, bool many_tables, std::stop_token stop);

  /// Throws unless all that it holds is data laid out as such a copy would leave it.
  void RequireReplaceable() const;

  /// Throws unless the files in `plan.folder` are of the same kind, columns and partitions as the
  /// new ones. `prefixes` are as in Partitioning.
  void RequireAppendable(const FilePlan& plan, const std::vector<std::string>& prefixes) const;

  /// Its own files and folders, without their extensions and hidden ones.
  [[nodiscard]] std::vector<std::string> Stems() const;

 private:
  [[nodiscard]] bool IsData(std::string_view name) const;
  [[nodiscard]] bool Has(std::string_view name) const;
  void RequireSameNumberOfTables(std::string_view verb) const;

  std::string path_;
  FileKind kind_;
  bool many_tables_;
  std::stop_token stop_;
  std::vector<std::string> names_;
};

}  // namespace caravan::files
