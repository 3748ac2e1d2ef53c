#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "delta/statistics.h"

namespace caravan::archive {

/// In a sorted file's Parquet metadata: where its Guide starts. That ends where the footer starts.
inline constexpr const char* kGuideKey = "caravan.guide";

/// A sorted file has many small row groups, so its footer is larger than one of them. The guide
/// tells which row groups may hold a value, and which few bytes of the footer describe those.
struct Guide {
  struct Group {
    std::optional<delta::Bounds> bounds;
    int64_t footer_bytes = 0;
  };

  std::string column;
  // The footer is its head, the counts, a part for each row group, and the rest.
  int64_t head_bytes = 0;
  int64_t counts_bytes = 0;
  std::vector<Group> groups;

  [[nodiscard]] std::string Encode() const;
  /// nullopt if it is damaged.
  static std::optional<Guide> Decode(std::string_view bytes);
};

}  // namespace caravan::archive
