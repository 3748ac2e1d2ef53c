#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "archive/intake/layout.h"
#include "archive/intake/record.h"

namespace caravan::archive::intake {

/// The layout of the files that are being made, which grows as new fields turn up. Safe from any
/// thread.
class Surveyor {
 public:
  /// So many records are enough to choose a type by.
  static constexpr size_t kSample = 5000;

  /// It adds no column once there are `most_fields`.
  Surveyor(const arrow::FieldVector& columns, int most_fields, const std::string& time_field);

  [[nodiscard]] std::shared_ptr<const Layout> layout() const;
  [[nodiscard]] bool has_room(const Layout& layout) const { return layout.fields() < most_fields_; }

  /// Adds columns for the sample's new fields, and returns the layout. A field gets the type that
  /// most of its values fit. If room is short, the commoner fields get it.
  std::shared_ptr<const Layout> Extend(std::span<const Record> sample);

 private:
  int most_fields_;
  std::string time_column_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Layout> layout_;
};

}  // namespace caravan::archive::intake
