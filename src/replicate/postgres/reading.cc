#include "replicate/postgres/reading.h"

#include <fmt/format.h>

#include "pg/big_endian.h"
#include "replicate/postgres/slot.h"
#include "replicate/postgres/survey.h"

namespace caravan::replicate::wal {
namespace {

constexpr pg::Lsn kSmallestBacklog = 1 << 20;
constexpr int64_t kLargestBacklog = int64_t{2} << 30;

}  // namespace

std::unique_ptr<pg::LogStream> StartReplication(pg::Connection log, const Position& position,
                                                pg::Lsn start, Job& job) {
  // This is no SQL, and has only the plain kind of literal.
  std::string names;
  for (const char c : QuoteName(position.publication)) names.append(c == '\'' ? 2 : 1, c);
  const std::string command = fmt::format(
      "START_REPLICATION SLOT {} LOGICAL {} (proto_version '1', publication_names '{}')",
      QuoteName(position.slot), pg::FormatLsn(start), names);
  return std::make_unique<pg::LogStream>(std::move(log), command, position.lsn, job);
}

void PeekAtBacklog(const pg::Address& address, const Position& position, pg::Lsn end, Job& job,
                   const std::function<void(const pg::LogStream::Message&)>& handle) {
  if (end < position.lsn + kSmallestBacklog) return;
  pg::Connection session = ConnectToCatalog(address, job.stop_token());
  const auto slot = FindSlot(session, position.slot);
  if (!slot || slot->retained > kLargestBacklog) return;
  const std::string sql = fmt::format(
      R"(COPY (SELECT data FROM pg_logical_slot_peek_binary_changes({}, '{}', NULL,
                 'proto_version', '1', 'publication_names', {})) TO STDOUT (FORMAT binary))",
      QuoteLiteral(position.slot), pg::FormatLsn(end),
      QuoteLiteral(QuoteName(position.publication)));
  bool has_begun = false;
  try {
    session.CopyOut(sql, [&](std::span<const char> rows) {
      has_begun = true;
      constexpr size_t kHeader = sizeof(int16_t) + sizeof(uint32_t);  // One field, and its size.
      while (!rows.empty()) {
        const size_t size = pg::Load<uint32_t>(&rows[sizeof(int16_t)]);
        handle({.data = {&rows[kHeader], size}});
        rows = rows.subspan(kHeader + size);
      }
    });
  } catch (const pg::ServerError&) {
    if (has_begun) throw;
    return;  // Such as for temp_file_limit, which the stream is not held to.
  }
  handle({.decoded = end});
}

}  // namespace caravan::replicate::wal
