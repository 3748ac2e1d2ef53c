#include "warehouse/postgres/markers.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "warehouse/postgres/watch.h"

namespace caravan::postgres {
namespace {

using warehouse::Marker;

constexpr int kFormat = 1;
constexpr int kTurnLocks = 0x43525654;   // "CRVT"
constexpr int kTableLocks = 0x4352564d;  // "CRVM"
constexpr std::array<std::string_view, 4> kStops = {"", "paused", "pinned", "fed"};
constexpr std::string_view kColumns =
    "target, store, source, source_name, version, commit_id, definition, stop, held, problem, "
    "relation, shape, witness, writes";

std::string LabelArray(std::span<const TableName> names) {
  std::vector<std::string> labels;
  for (const TableName& name : names) labels.push_back(name.label());
  return QuoteLiteral(pg::ArrayLiteral(labels)) + "::text[]";
}

std::vector<Marker> Select(pg::Connection& session, const std::string& condition) {
  std::vector<Marker> markers;
  for (const auto row : session.Query(
           fmt::format("SELECT {}, marked > now() - interval '1 min' FROM caravan.markers WHERE {}",
                       kColumns, condition))) {
    const auto stop = std::ranges::find(kStops, row.Text(7));
    markers.push_back(
        {.table = TableName::Parse(row.Text(0)),
         .store = row.Text(1),
         .source = row.Text(2),
         .source_name = TableName::Parse(row.Text(3)),
         .version = row.Int(4),
         .commit = row.Text(5),
         .definition = row.Text(6),
         .stop = stop == kStops.end() ? Marker::Stop::kPaused
                                      : static_cast<Marker::Stop>(stop - kStops.begin()),
         .held = row.Bool(8),
         .problem = row.Text(9),
         .seal = {static_cast<uint32_t>(row.Int(10)), row.Text(11), row.Text(12), row.Int(13)},
         .is_recent = row.Bool(14)});
  }
  return markers;
}

std::string ValuesOf(const Marker& marker) {
  const auto q = QuoteLiteral;
  return fmt::format("({}, {}, {}, {}, {}, {}, {}, '{}', {}, {}, {}, {}, {}, {})",
                     q(marker.table.label()), q(marker.store), q(marker.source),
                     q(marker.source_name.label()), marker.version, q(marker.commit),
                     q(marker.definition), kStops.at(static_cast<size_t>(marker.stop)), marker.held,
                     q(marker.problem), marker.seal.relation, q(marker.seal.shape),
                     q(marker.seal.witness), marker.seal.writes);
}

}  // namespace

std::string TurnSql(std::string_view function, Turn turn) {
  return fmt::format("SELECT pg_catalog.{}({}, {})", function, kTurnLocks, static_cast<int>(turn));
}

std::string ClaimSql(std::span<const TableName> names) {
  return fmt::format(R"(
    SELECT pg_catalog.pg_advisory_xact_lock({}, hash)
    FROM (SELECT DISTINCT pg_catalog.hashtext(name) AS hash FROM unnest({}) name ORDER BY 1) names)",
                     kTableLocks, LabelArray(names));
}

bool HasMarkers(pg::Connection& session) {
  if (session.Query("SELECT pg_catalog.to_regclass('caravan.settings')")[0].IsNull(0)) return false;
  const int64_t format =
      session.Query("SELECT max(value) FROM caravan.settings WHERE name = 'format'")[0].Int(0);
  if (format <= kFormat) return true;
  throw Error(fmt::format("the target's schema caravan has format {}, and this release knows only "
                          "format {}",
                          format, kFormat),
              "use a newer Caravan");
}

void InstallMarkers(pg::Connection& session, bool with_watch) {
  if (HasMarkers(session)) return;
  std::vector<std::string> statements = {
      R"(CREATE TABLE caravan.markers (
           target text PRIMARY KEY, store text NOT NULL, source text NOT NULL,
           source_name text NOT NULL, version bigint NOT NULL, commit_id text NOT NULL,
           definition text NOT NULL, stop text NOT NULL, held boolean NOT NULL,
           problem text NOT NULL, relation bigint NOT NULL, shape text NOT NULL,
           witness text NOT NULL, writes bigint NOT NULL,
           marked timestamptz NOT NULL DEFAULT clock_timestamp()))",
      "CREATE TABLE caravan.settings (name text PRIMARY KEY, value text NOT NULL)",
      fmt::format("INSERT INTO caravan.settings VALUES ('format', '{}')", kFormat)};
  if (session.Query("SELECT 1 FROM pg_catalog.pg_namespace WHERE nspname = 'caravan'").empty()) {
    statements.insert(statements.begin(), "CREATE SCHEMA caravan");
  }
  if (with_watch) statements.emplace_back(kInstallWatchSql);
  if (const auto error = session.Attempt([&] { session.ExecuteEach(statements); })) {
    throw Error(fmt::format("cannot keep markers in the schema caravan: {}", error->what()),
                "grant the role CREATE on the database, or make that schema for it");
  }
}

std::vector<Marker> ReadAllMarkers(pg::Connection& session) { return Select(session, "true"); }

std::vector<Marker> ReadMarkers(pg::Connection& session, std::span<const TableName> names) {
  return Select(session, fmt::format("target = ANY({})", LabelArray(names)));
}

void ReplaceMarkers(pg::Connection& session, std::span<const TableName> old,
                    std::span<const Marker> markers) {
  std::string sql =
      fmt::format("DELETE FROM caravan.markers WHERE target = ANY({});", LabelArray(old));
  std::vector<std::string> values;
  for (const Marker& marker : markers) values.push_back(ValuesOf(marker));
  if (!values.empty()) {
    sql += fmt::format("INSERT INTO caravan.markers ({}) VALUES {}", kColumns,
                       fmt::join(values, ", "));
  }
  session.Execute(sql);
}

void ClearMarkers(pg::Connection& session, std::span<const TableName> names) {
  const pg::Result may = session.Query(R"(
    SELECT has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
           AND has_table_privilege(c.oid, 'DELETE')
    FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
    WHERE nspname = 'caravan' AND relname = 'markers')");
  if (may.empty() || !may[0].Bool(0) || !HasMarkers(session)) return;
  if (!ReadMarkers(session, names).empty()) ReplaceMarkers(session, names, {});
}

warehouse::Controls ReadControls(pg::Connection& session, const std::string& store) {
  const auto names = session.Query("SELECT name FROM caravan.settings").Texts();
  const auto has = [&](const std::string& name) { return std::ranges::count(names, name) > 0; };
  return {has("promoted"), has("paused " + store), has("whole " + store)};
}

void SetControl(pg::Connection& session, std::string_view control, const std::string& store,
                bool on) {
  const std::string name = QuoteLiteral(std::string(control) + Clause(" {}", store));
  std::vector statements = {TurnSql("pg_advisory_xact_lock", Turn::kGate),
                            "DELETE FROM caravan.settings WHERE name = " + name};
  if (on)
    statements.push_back(fmt::format("INSERT INTO caravan.settings VALUES ({}, now())", name));
  session.ExecuteEach(statements);
}

}  // namespace caravan::postgres
