#pragma once

#include <string>
#include <string_view>

#include "core/job.h"
#include "warehouse/segment_work.h"

namespace caravan::copy {

/// Starts `caravan segment` on each of Greenplum's segments, and explains its failures.
class SegmentRunner {
 public:
  /// `program` is where their hosts have Caravan; if empty, where this one is.
  SegmentRunner(const std::string& program, const Job& job);

  /// Throws Error(kUsage): "--on-segments `what`".
  [[noreturn]] static void Refuse(std::string_view what);
  /// Throws unless the database took the route.
  static void RequireTaken(const Route& route);

  [[nodiscard]] const std::string& program() const { return program_; }
  [[nodiscard]] Limits LimitsOfEach(const warehouse::Segments& segments) const;

  /// `label` names the rows. Returns the server's count of them.
  [[nodiscard]] int64_t Run(const warehouse::Segments& segments, const std::string& label,
                            std::string_view verb, std::string_view job) const;

 private:
  std::string program_;
  const Job& job_;
};

}  // namespace caravan::copy
