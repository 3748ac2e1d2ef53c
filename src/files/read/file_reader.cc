#include "files/read/file_reader.h"

#include <fmt/format.h>

#include <set>

#include "core/error.h"

namespace caravan::files {

void Reading::HandOver(const Batch& batch, const std::map<int64_t, BadRow>& bad,
                       const BatchHandler& handle) {
  if (bad.empty()) return handle(batch);
  for (const auto& [row, fault] : bad) Reject(fault);
  std::vector<int64_t> kept;
  for (int64_t row = 0; row < batch.rows; ++row) {
    if (!bad.contains(row)) kept.push_back(row);
  }
  if (!kept.empty()) handle(batch.Take(kept));
}

std::vector<size_t> ReadPlan::Locate(const std::vector<std::string>& names,
                                     const std::string& file) const {
  const auto differs = [&](std::string_view has, const std::string& column, std::string_view rest) {
    return Error(fmt::format("{} {} column {}, {}", file, has, Excerpt(column), rest),
                 "files that are read together must have the same columns; if they are different "
                 "tables, copy each file by itself");
  };
  std::vector<std::optional<size_t>> positions(stored.columns.size());
  for (size_t i = 0; i < names.size(); ++i) {
    const auto column = stored.Find(names[i]);
    if (!column || positions[*column]) throw differs("has a", names[i], "which other files lack");
    positions[*column] = i;
  }
  std::vector<size_t> all;
  for (const auto& position : positions) {
    if (!position) throw differs("has no", stored.columns[all.size()].name, "as other files do");
    all.push_back(*position);
  }
  std::vector<size_t> located;
  located.reserve(wanted.size());
  for (const size_t column : wanted) located.push_back(all[column]);
  return located;
}

std::unique_ptr<FileReader> OpenFile(const InputFile& file, Reading& reading) {
  reading.job.ThrowIfCancelled();
  if (file.kind.format == Format::kJsonLines) return OpenJsonLines(file, reading);
  if (file.kind.is_text()) return OpenCsv(file, reading);
  if (file.kind.wrapping != Wrapping::kNone) {
    throw Error(fmt::format("{} is compressed as a whole, which only text files may be",
                            file.entry.label()),
                "unpack it first");
  }
  return file.kind.format == Format::kParquet ? OpenParquet(file, reading)
                                              : OpenArrow(file, reading);
}

void CheckColumnNames(const std::vector<std::string>& names, const std::string& file) {
  if (names.size() > kMaxColumns) {
    throw Error(fmt::format("{} has more than {} columns, which is the limit", file, kMaxColumns));
  }
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    if (seen.insert(name).second) continue;
    throw Error(fmt::format("{} has two columns named {}", file, Excerpt(name)),
                "rename one of them");
  }
}

}  // namespace caravan::files
