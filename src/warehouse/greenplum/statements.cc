#include "warehouse/greenplum/statements.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "warehouse/greenplum/layouts.h"

namespace caravan::greenplum {
namespace {

std::string ExternalTableSql(std::string_view kind, const std::string& name,
                             std::span<const Column> columns, const std::string& origin) {
  std::vector<std::string> declared;
  for (const Column& column : columns) {
    declared.push_back(fmt::format("{} {}", QuoteName(column.name), column.type));
  }
  return fmt::format("CREATE {} TEMP TABLE {} ({}) {} FORMAT 'TEXT' ENCODING 'UTF8'", kind, name,
                     fmt::join(declared, ", "), origin);
}

std::string LocationSql(const Transfer& transfer) {
  return fmt::format("LOCATION ({})", QuoteLiteral(transfer.location()));
}

std::string ProgramSql(const Transfer& transfer, std::string_view options) {
  const std::string url = transfer.program_url();
  // The program starts in the segment's data folder, where gpfdists has its certificates.
  const char* const tls =
      url.starts_with("https")
          ? "--cacert gpfdists/root.crt --cert gpfdists/client.crt --key gpfdists/client.key"
          : "";
  return OnSegmentSql(fmt::format(
      R"(curl -q -sSfg --noproxy "*" --connect-timeout 30 {} {} "{}<SEGID>")", tls, options, url));
}

}  // namespace

std::string ReadableTableSql(const std::string& name, std::span<const Column> columns,
                             const Feed& feed) {
  constexpr int kAllSegments = 100000;  // By default just 64 read from one URL.
  return fmt::format("SET gp_external_max_segs = {}; {};", kAllSegments,
                     ExternalTableSql("READABLE EXTERNAL", name, columns, LocationSql(feed)));
}

std::string WritableTableSql(const std::string& name, std::span<const Column> columns,
                             const Definition::Distribution& distribution, const Drain& drain) {
  return fmt::format("SET writable_external_table_bufsize = '512kB'; {} {};",
                     ExternalTableSql("WRITABLE EXTERNAL", name, columns, LocationSql(drain)),
                     distribution.key.empty() ? "" : DistributionSql(distribution));
}

std::string ExecutedTableSql(const std::string& name, std::span<const Column> columns,
                             const std::string& command) {
  const std::string origin = fmt::format("EXECUTE {} ON ALL", QuoteLiteral(command));
  return ExternalTableSql("READABLE EXTERNAL WEB", name, columns, origin) + ';';
}

std::string InsertExternalSql(const postgres::Load& load, const std::string& name) {
  return fmt::format("INSERT INTO {} ({}) {} SELECT * FROM pg_temp.{}", load.relation.sql(),
                     QuoteNames(Table{.columns = load.columns}.column_names()),
                     load.session->server_version() >= 100000 ? "OVERRIDING SYSTEM VALUE" : "",
                     name);
}

std::string OnSegmentSubject(const postgres::Scan& scan) {
  postgres::Scan::Part part = scan.parts.front();
  // By its name, a replicated table would come once from each segment.
  part.copyable = part.copyable && !scan.table.definition->is_replicated();
  return scan.CopySubject(part);
}

std::string OnSegmentSql(const std::string& command) {
  // The server takes a program's death by a signal for success, but not the shell's report of it.
  return fmt::format("PROGRAM {} (ON_SEGMENT, ENCODING 'UTF8')",
                     QuoteLiteral(command + "; exit $?"));
}

std::string DownloadSql(const Feed& feed) { return ProgramSql(feed, ""); }

std::string UploadSql(const Drain& drain) { return ProgramSql(drain, "-H Expect: -T -"); }

Statement::Statement(pg::Pool::Lease session, Sql sql, Transfer& transfer) : transfer_(transfer) {
  rows_ = std::async(std::launch::async,
                     [&transfer, held = std::move(session), sql = std::move(sql)]() mutable {
                       try {
                         const pg::Pool::Lease lease = std::move(held);
                         // A temporary table that is never committed cannot outlive a segment's
                         // crash.
                         const bool alone = !lease->is_in_transaction();
                         lease->Execute((alone ? "BEGIN;" : "") + sql.before);
                         const int64_t rows = lease->Query(sql.statement).affected();
                         lease->Execute(sql.after + (alone ? "; COMMIT" : ""));
                         transfer.Close();
                         return rows;
                       } catch (const std::exception& error) {
                         transfer.Fail(error.what());
                         throw;
                       }
                     });
}

Statement::~Statement() {
  if (rows_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    transfer_.Fail("the copy was abandoned");
  }
  rows_.wait();
}

}  // namespace caravan::greenplum
