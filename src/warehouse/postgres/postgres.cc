#include "warehouse/postgres/postgres.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "warehouse/postgres/copy_source.h"
#include "warehouse/postgres/destination.h"
#include "warehouse/postgres/page_source.h"

namespace caravan::postgres {
namespace {

Route CopyRoute() { return {"copy", "PostgreSQL's COPY"}; }

}  // namespace

Postgres::Postgres(pg::Connection connection, warehouse::Access access, Job& job)
    : spare_(std::move(connection)),
      address_(spare_->address()),
      dialect_(Dialect::For(spare_->server_version())),
      access_(std::move(access)),
      job_(job),
      identity_(
          spare_->Query("SELECT pg_postmaster_start_time() || current_database()::text")[0].Text(
              0)) {}

std::string Postgres::LastingIdentity() {
  pg::Connection& session = first_session();
  // Greenplum 6 does not tell its system identifier, but a database's OID outlasts a failover too.
  const std::string cluster =
      dialect_.Since(90600, "(SELECT system_identifier FROM pg_catalog.pg_control_system())",
                     "(SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())");
  return session.Query(fmt::format("SELECT {} || '/' || current_database()::text", cluster))[0]
      .Text(0);
}

std::optional<Table> Postgres::Describe(const TableName& name) {
  pg::Connection session = Connect();
  auto table = Describe(session, name, Detail::kColumns);
  spare_ = std::move(session);
  return table;
}

std::optional<Table> Postgres::Describe(pg::Connection& session, const TableName& name,
                                        Detail detail) {
  const auto relation = FindRelation(session, name);
  if (!relation) return std::nullopt;
  const bool alone = !session.is_in_transaction();
  if (alone) session.Execute("BEGIN");
  Table table = ReadTables(session, dialect_, {&*relation, 1}, detail).front().table;
  if (alone) session.Execute("COMMIT");
  return table;
}

std::unique_ptr<Destination> Postgres::OpenDestination(const warehouse::LoadOptions& options) {
  return postgres::OpenDestination(*this, options);
}

pg::Connection Postgres::Connect() {
  auto spare = std::exchange(spare_, std::nullopt);
  return spare ? std::move(*spare) : pg::Connection(address_, job_.stop_token());
}

pg::Connection& Postgres::first_session() {
  if (!spare_) spare_ = Connect();
  return *spare_;
}

Placement Postgres::Place(Table& /*table*/, Definition& definition,
                          const warehouse::LoadOptions& options) {
  if (!options.distributed_by.empty() || options.reference || !options.colocate_with.empty()) {
    throw Error(ErrorKind::kUsage,
                "--distributed-by, --reference and --colocate-with are for Greenplum and Citus");
  }
  definition.distribution = {};
  return PlaceOnHeap(definition, options);
}

Placement Postgres::PlaceOnHeap(Definition& definition, const warehouse::LoadOptions& options) {
  if (definition.on_greenplum) {
    if (!definition.classic_partitions.empty() && definition.root().partition_key.empty()) {
      definition.left_behind.emplace_back("partitions, whose bounds only Greenplum 6 has");
    }
    definition.classic_partitions.clear();
    for (Definition::Member& member : definition.members) member.storage.clear();
    for (auto& [column, rules] : definition.rules) rules.encoding.clear();
    definition.on_greenplum = false;
  }
  return {.with = QuoteStorageOptions(options.with)};
}

Placement Postgres::PlaceStaging(const Table& /*target*/, const std::vector<std::string>& /*key*/) {
  return {};
}

std::string Postgres::BuilderSettings() const {
  // Nothing hidden need be durable before the publishing commit, which flushes it all.
  return "SET synchronous_commit = off";
}

std::string Postgres::ApplierSettings() const {
  // The defaults would have it read all of a large table for one row in a hundred.
  return R"(SET random_page_cost = 1.1;
            SELECT set_config(name, '64MB', false) FROM pg_catalog.pg_settings
            WHERE name = 'work_mem' AND setting::int < 65536)";
}

void Postgres::SetEverywhere(pg::Connection& session, const std::string& assignment) {
  session.Execute("SET LOCAL " + assignment);
}

Route Postgres::ChooseLoadRoute(const Table& /*target*/, const std::vector<std::string>& /*key*/,
                                const warehouse::LoadOptions& /*options*/) {
  return CopyRoute();
}

std::unique_ptr<Sink> Postgres::OpenLoader(Load load, const Route& /*route*/) {
  return OpenCopySink(std::move(load), job_);
}

std::shared_ptr<Snapshot> Postgres::TakeSnapshot(pg::Connection leader,
                                                 std::span<const Relation> relations,
                                                 const Snapshot::Options& options) {
  if (access_.route == kPagesRoute) RequirePages(leader);
  return std::make_shared<Snapshot>(std::move(leader), relations, options, job_);
}

std::unique_ptr<warehouse::TableSource> Postgres::OpenScan(Scan scan) {
  if (access_.route == kPagesRoute) return OpenPageSource(std::move(scan), job_);
  return std::make_unique<CopySource>(std::move(scan), CopyRoute(), job_);
}

void MakeSerial(Definition& definition, const std::string& column) {
  const auto rules = definition.rules.find(column);
  if (rules == definition.rules.end() || rules->second.identity.empty()) return;
  rules->second.identity.clear();
  rules->second.expression = "nextval(''::regclass)";  // The name of the new sequence goes here.
  definition.left_behind.push_back(
      fmt::format("the identity of {}, which is a serial column here", Excerpt(column)));
}

std::string QuoteStorageOptions(std::string_view options) {
  std::vector<std::string> quoted;
  for (const auto part : std::views::split(options, ',')) {
    const std::string_view option(part.begin(), part.end());
    const size_t equals = option.find('=');
    const std::string name = ToLower(Trim(option.substr(0, equals)));
    if (equals == std::string_view::npos || name.empty() ||
        name.find_first_not_of("abcdefghijklmnopqrstuvwxyz_.") != std::string::npos) {
      throw Error(ErrorKind::kUsage, fmt::format("--with: {} is not NAME=VALUE", Excerpt(option)));
    }
    std::string_view value = Trim(option.substr(equals + 1));
    if (value.size() > 1 && value.starts_with('\'') && value.ends_with('\'')) {
      value = value.substr(1, value.size() - 2);
    }
    quoted.push_back(fmt::format("{}={}", name, QuoteLiteral(value)));
  }
  return fmt::to_string(fmt::join(quoted, ", "));
}

bool IsJudgedHere(const Table& target) {
  const Definition& definition = *target.definition;
  const auto is_plain = [](const Column& column) {
    const pg::Type type(column.type);
    return type.has_binary() && type.family() != pg::Family::kJson && !type.is_array();
  };
  return definition.constraints.empty() && !definition.is_partitioned() &&
         std::ranges::all_of(target.columns, is_plain);
}

}  // namespace caravan::postgres
