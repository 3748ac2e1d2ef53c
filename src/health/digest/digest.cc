#include "health/digest/digest.h"

#include <algorithm>

#include "core/error.h"
#include "health/digest/sources.h"
#include "pg/url.h"

namespace caravan::health::digest {

Report Digest(const Options& options, Job& job) {
  const bool has_database = std::ranges::any_of(options.places, pg::IsDatabaseUrl);
  if (has_database && options.places.size() > 1) {
    throw Error(ErrorKind::kUsage, "give either one database or some logs");
  }
  if (options.since && options.until && *options.since >= *options.until) {
    throw Error(ErrorKind::kUsage, "--since must come before --until");
  }
  Report report = has_database ? DigestStatistics(options, job) : DigestLogs(options, job);
  if (report.forgot) {
    job.Note(
        "there were too many shapes to keep the lightest; totals are exact, and a shape marked "
        "partial may have had more calls");
  }
  return report;
}

}  // namespace caravan::health::digest
