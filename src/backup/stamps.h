#pragma once

#include <compare>
#include <string>

#include "backup/task.h"

namespace caravan::backup {

/// The column in which an ETL job stamps the rows that it writes. Values are text, which only the
/// source orders, by the column's type and collation. The empty one is below all others.
class Stamps {
 public:
  Stamps(const Run& run, const Task& task, const std::string& column);

  [[nodiscard]] const std::string& column() const { return column_.name; }
  [[nodiscard]] std::string Literal(const std::string& value) const;
  /// As the server spells it. Throws Error(kUsage), naming `option`, if it is none of the type's.
  [[nodiscard]] std::string Parse(const std::string& option, const std::string& value) const;
  [[nodiscard]] std::strong_ordering Compare(const std::string& value,
                                             const std::string& other) const;

  /// Under the source's snapshot.
  [[nodiscard]] std::string HighestAtSource() const;
  /// In the store's own rows, which are the source's as they were at that entry.
  [[nodiscard]] std::string HighestStored(const store::Entry& entry) const;

 private:
  [[nodiscard]] std::string Highest(const std::string& expression, const std::string& from) const;

  const Run& run_;
  const Task& task_;
  Column column_;
  std::string collate_;
};

/// Gives a snapshot the watermark of its table's diffs, if it is known to have any.
void MarkSnapshot(const Run& run, Task& task);

}  // namespace caravan::backup
