// A page that is marked all-visible has the same rows for every snapshot, ours included, which is
// why a scan on a primary tests none of them. Any change clears the mark, and VACUUM cannot set it
// again while our snapshot could tell the difference.

#include "warehouse/postgres/page_source.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>
#include <map>

#include "core/units.h"
#include "pg/big_endian.h"
#include "pg/codec.h"
#include "pg/heap_decoder.h"
#include "warehouse/postgres/copy_source.h"

namespace caravan::postgres {
namespace {

/// Fewer are not worth asking for a table's layout.
constexpr int64_t kFewestPages = 32;
constexpr size_t kRangesInOneCopy = 100;

/// What decoding one relation needs.
struct Heap {
  std::string fetch;  // get_raw_page, with its schema.
  std::string oid;
  int64_t pages = 0;
  std::vector<pg::HeapAttribute> attributes;
  std::string obstacle;  // Why it cannot be decoded, if so.
};

/// Throws unless the role may call it.
std::string FindFetch(pg::Connection& session) {
  const pg::Result found = session.Query(R"(
    SELECT extnamespace::regnamespace::text, current_setting('is_superuser')::bool
    FROM pg_catalog.pg_extension WHERE extname = 'pageinspect')");
  if (found.empty()) {
    throw Error("the route pages needs the extension pageinspect",
                "run CREATE EXTENSION pageinspect in the source, or leave --route out");
  }
  if (!found[0].Bool(1))
    throw Error("the route pages needs a superuser, as pageinspect does", "leave --route out");
  return found[0].Text(0) + ".get_raw_page";
}

Heap ReadHeap(pg::Connection& session, const Scan::Part& part, const Table& table) {
  Heap heap{.fetch = FindFetch(session)};
  const pg::Result relation = session.Query(R"(
    SELECT c.oid, pg_relation_size(c.oid) / database_block_size, CASE
      WHEN pg_is_in_recovery() THEN 'the server is a standby'
      WHEN current_setting('server_encoding') <> 'UTF8' THEN 'the database is not in UTF-8'
      WHEN max_data_alignment <> 8 THEN 'the server does not align values to 8 bytes'
      WHEN relfilenode <> pg_relation_filenode(c.oid) THEN 'it was rewritten after the snapshot'
      END
    FROM pg_catalog.pg_class c, pg_catalog.pg_control_init() WHERE c.oid = $1::regclass)",
                                            {part.name.sql()});
  heap.oid = relation[0].Text(0);
  heap.pages = relation[0].Int(1);
  heap.obstacle = relation[0].Text(2);

  std::map<std::string, int> wanted;
  for (const Column& column : table.columns) wanted.emplace(column.name, wanted.size());
  const pg::Result attributes = session.Query(R"(
    SELECT CASE WHEN NOT attisdropped THEN attname END, attlen,
      CASE attalign WHEN 'd' THEN 8 WHEN 'i' THEN 4 WHEN 's' THEN 2 ELSE 1 END, atthasmissing,
      CASE WHEN attgenerated = 'v' THEN 0 WHEN typtype = 'd' THEN typbasetype ELSE atttypid END
    FROM pg_catalog.pg_attribute LEFT JOIN pg_catalog.pg_type t ON t.oid = atttypid
    WHERE attrelid = $1 AND attnum > 0 ORDER BY attnum)",
                                              {heap.oid});
  for (const pg::Row row : attributes) {
    auto& attribute = heap.attributes.emplace_back(
        pg::HeapAttribute{static_cast<int>(row.Int(1)), static_cast<int>(row.Int(2)), row.Bool(3)});
    const auto column = wanted.extract(row.Text(0));
    if (!column) continue;
    const std::string& type = table.columns[column.mapped()].type;
    const auto storage = pg::StorageOf(static_cast<uint32_t>(row.Int(4)));
    if (!storage || !pg::Type(type).has_binary())
      heap.obstacle = fmt::format("column {} is of type {}", Excerpt(column.key()), type);
    attribute.column = column.mapped();
    attribute.storage = storage.value_or(pg::Storage::kSame);
  }
  if (!wanted.empty()) heap.obstacle = "its columns have changed";
  return heap;
}

class PageSource final : public CopySource {
 public:
  PageSource(Scan scan, Job& job)
      : CopySource(std::move(scan), {kPagesRoute, "heap pages, through pageinspect"}, job) {}

  int64_t Finish() override {
    if (const int64_t copied = copied_.exchange(0); copied > 0) {
      job().Note(fmt::format(
          "{} of {} went through COPY: those that changed since the last VACUUM, or have a value "
          "that is compressed or stored elsewhere",
          Count(copied, "page"), label()));
    }
    return CopySource::Finish();
  }

  void ReadHere(PageRange range, const BatchHandler& handle) const {
    Read(scan(), scan().parts.front(), range, scan().snapshot->leader(), handle);
  }

 private:
  void Read(const Scan& piece, const Scan::Part& part, PageRange range, pg::Connection& session,
            const BatchHandler& handle) const override {
    if (!part.copyable || part.pages < kFewestPages)
      return CopySource::Read(piece, part, range, session, handle);
    Heap heap = ReadHeap(session, part, table());
    if (!piece.where.empty()) heap.obstacle = "only the server can apply a condition";
    if (!heap.obstacle.empty()) {
      job().Note(fmt::format("{} went through COPY, since {}", label(), heap.obstacle));
      return CopySource::Read(piece, part, range, session, handle);
    }
    const int64_t end = std::max(std::min(range.to.value_or(heap.pages), heap.pages), range.from);
    std::vector<PageRange> left = Decode(heap, part, range.from, end, session, handle);
    if (!range.to) left.push_back({end});
    for (size_t first = 0; first < left.size(); first += kRangesInOneCopy) {
      std::vector<std::string> selects;
      for (size_t i = first; i < std::min(first + kRangesInOneCopy, left.size()); ++i)
        selects.push_back(piece.SelectSql(part, left[i].condition()));
      Copy(session, fmt::format("({})", fmt::join(selects, " UNION ALL ")), handle);
    }
  }

  /// Returns the pages that it could not take.
  std::vector<PageRange> Decode(const Heap& heap, const Scan::Part& part, int64_t from, int64_t to,
                                pg::Connection& session, const BatchHandler& handle) const {
    pg::HeapDecoder decoder(heap.attributes, pg::TypesOf(table().columns));
    std::vector<PageRange> left;
    int64_t number = from;
    const auto take = [&](std::span<char> rows) {
      constexpr size_t kHeadBytes = 6;  // The count of fields, and the size of the only one.
      for (; !rows.empty(); ++number) {
        const size_t size = rows.size() < kHeadBytes ? SIZE_MAX : pg::Load<uint32_t>(&rows[2]);
        if (size > rows.size() - std::min(kHeadBytes, rows.size())) pg::ThrowGarbled();
        if (!decoder.Add(rows.subspan(kHeadBytes, size))) {
          if (left.empty() || left.back().to != number) left.push_back({number});
          left.back().to = number + 1;
          ++copied_;
        }
        rows = rows.subspan(kHeadBytes + size);
        if (rows.empty() || decoder.is_full()) std::ignore = HandOver(decoder.Take(), handle);
      }
    };
    const std::string name = QuoteLiteral(part.name.sql());
    session.CopyOut(
        fmt::format("COPY (SELECT {}({}, generate_series({}, {})::bigint)) TO STDOUT {}",
                    heap.fetch, name, from, to - 1, pg::CopyOptions(pg::CopyFormat::kBinary)),
        take);
    if (number != to)
      throw Error(fmt::format("the server left out {} pages of {}", to - number, label()));
    // Each page is fetched by name, and no lock keeps a schema from being renamed.
    if (session.Query(fmt::format("SELECT to_regclass({})::oid", name))[0].Text(0) != heap.oid)
      throw Error(fmt::format("the schema of {} was renamed while it was being read", label()));
    return left;
  }

  mutable std::atomic<int64_t> copied_ = 0;  // Pages.
};

}  // namespace

void RequirePages(pg::Connection& session) { FindFetch(session); }

std::unique_ptr<warehouse::TableSource> OpenPageSource(Scan scan, Job& job) {
  return std::make_unique<PageSource>(std::move(scan), job);
}

Route ReadPages(Scan scan, PageRange range, Job& job, const BatchHandler& handle) {
  PageSource source(std::move(scan), job);
  source.ReadHere(range, handle);
  source.Finish();
  return source.route();
}

}  // namespace caravan::postgres
