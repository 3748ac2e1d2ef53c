// How several processes share one read or one load of Greenplum.

#include <fmt/format.h>

#include <array>

#include "warehouse/greenplum/greenplum.h"

namespace caravan::greenplum {
namespace {

/// Saves the trial, and the catalog a temporary table for each read.
bool IsKnownToShareSnapshots(pg::Connection& session) {
  const pg::Result version = session.Query(R"(
    SELECT parts[1]::int, parts[2]::int, parts[3]::int
    FROM regexp_matches(version(), '(?:Greenplum|Greengage) Database (\d+)\.(\d+)\.(\d+)') parts)");
  using Release = std::array<int64_t, 3>;
  if (version.empty()) return false;
  const Release release{version[0].Int(0), version[0].Int(1), version[0].Int(2)};
  return release[0] == 6 && release >= Release{6, 24, 3};
}

/// Older releases export only the coordinator's part of a snapshot, so an importer sees rows that
/// came later.
bool SharesSnapshots(pg::Connection exporter, pg::Connection importer) {
  const char* const begin = "BEGIN ISOLATION LEVEL REPEATABLE READ";
  bool shares = false;
  importer.Attempt([&] {
    importer.Execute("CREATE TEMP TABLE caravan_probe (a int) DISTRIBUTED RANDOMLY");
    exporter.Execute(begin);
    const std::string id = exporter.Query("SELECT pg_catalog.pg_export_snapshot()")[0].Text(0);
    importer.Execute("INSERT INTO pg_temp.caravan_probe SELECT generate_series(1, 1000)");
    importer.Execute(fmt::format("{}; SET TRANSACTION SNAPSHOT {}", begin, QuoteLiteral(id)));
    shares = importer.Query("SELECT count(*) FROM pg_temp.caravan_probe")[0].Int(0) == 0;
    // Greenplum never drops the temporary tables of a session that ends inside a transaction.
    importer.Execute("DROP TABLE pg_temp.caravan_probe; COMMIT");
  });
  return shares;
}

}  // namespace

std::string Greenplum::WhyUnshared(const postgres::Scan& scan) {
  if (IsKnownToShareSnapshots(scan.snapshot->leader()) || SharesSnapshots(Connect(), Connect())) {
    return "";
  }
  return "this release of Greenplum was not seen to share a snapshot between sessions";
}

std::vector<postgres::Scan> Greenplum::Locate(const postgres::Scan& scan) {
  postgres::Scan whole = scan;
  whole.Join();
  return {whole};
}

int Greenplum::CountHomes(const Definition& table) const {
  const bool is_spread =
      table.is_hashed() || table.distribution.kind == Definition::Distribution::Kind::kRandom;
  return is_spread ? cluster_.segments : 0;
}

std::string Greenplum::HomeCondition(int number, int count) const {
  // Only a plain equality keeps the query off the other segments.
  return fmt::format("gp_segment_id{} = {}",
                     count == cluster_.segments ? "" : fmt::format(" % {}", count), number);
}

}  // namespace caravan::greenplum
