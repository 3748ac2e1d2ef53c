#include "warehouse/postgres/copy_source.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "core/pump.h"
#include "warehouse/postgres/interference.h"

namespace caravan::postgres {
namespace {

/// Less is not worth another session.
constexpr int64_t kSmallestRangeBytes = 4 << 20;

/// The first of `parts`, with the small ones after it, which would each cost more to lock and
/// check than to read.
std::span<const Scan::Part> FirstRun(std::span<const Scan::Part> parts) {
  constexpr size_t kMostParts = 32;  // Their locks take room on the server.
  size_t count = 0;
  for (int64_t bytes = 0; count < std::min(parts.size(), kMostParts); ++count) {
    bytes += parts[count].bytes;
    if (!parts[count].lockable || bytes >= kSmallestRangeBytes) break;
  }
  return parts.first(std::max<size_t>(count, 1));
}

}  // namespace

std::string ScanSource::label() const {
  return scan_.table.name.name.empty() ? "the query" : scan_.table.name.label();
}

std::vector<std::vector<std::optional<std::string>>> ScanSource::Ask(const std::string& before,
                                                                     const std::string& after) {
  pg::Pool::Lease reader = scan_.snapshot->Reader(scan_.table.name.sql());
  const pg::Result result =
      reader->Query(fmt::format("{} ({}) t {}", before, scan_.SelectSql(), after));
  RequireUnswapped(scan_, scan_.parts, reader);
  scan_.snapshot->Confirm(scan_.table);
  return ToCells(result);
}

int64_t ScanSource::HandOver(Batch batch, const BatchHandler& handle) const {
  batch.origin.place = label();
  if (batch.rows > 0) handle(batch);
  return batch.rows;
}

void ScanSource::RequireAllArrived(int64_t sent, int64_t received) const {
  if (sent == received) return;
  throw Error(
      fmt::format("the server sent {} rows of {}, but {} arrived", sent, label(), received));
}

pg::Pool::Lease ScanSource::Reader(const Scan& piece, std::span<const Scan::Part> parts) const {
  try {
    const auto relations = std::views::transform(parts, &Scan::Part::from);
    return piece.snapshot->Reader(fmt::to_string(fmt::join(relations, ", ")),
                                  parts.front().lockable);
  } catch (const pg::ServerError& error) {
    ThrowUnreadable(error);
  }
}

void ScanSource::RequireUnswapped(const Scan& piece, std::span<const Scan::Part> parts,
                                  pg::Pool::Lease& reader) const {
  try {
    RequireSameRelations(*reader, parts);
  } catch (const pg::ServerError& error) {
    piece.snapshot->Mend(reader, error);
    ThrowUnreadable(error);
  } catch (const Unreadable&) {
    reader.reset();
    throw;
  }
}

void ScanSource::ThrowUnreadable(const pg::ServerError& error) const {
  const bool has_policy =
      error.state() == "42501" && table().definition && table().definition->has_row_security;
  throw Unreadable(
      fmt::format("cannot read {}: {}", label(), error.what()),
      has_policy ? "--row-security copies just the rows that the role may see" : error.hint());
}

CopySource::CopySource(Scan scan, std::vector<Scan> pieces, Route route, Job& job)
    : ScanSource(std::move(scan), std::move(route), job), pieces_(std::move(pieces)) {}

CopySource::CopySource(Scan whole, Route route, Job& job)
    : ScanSource(std::move(whole), std::move(route), job), pieces_{scan()} {}

std::string PageRange::condition() const {
  std::string start = from == 0 ? "" : fmt::format("ctid >= '({},0)'", from);
  if (!to) return start;
  return fmt::format("{}ctid < '({},0)'", start.empty() ? "" : start + " AND ", *to);
}

std::optional<Slice> CopySource::NextSlice() {
  if (!started_) {
    for (const Scan& piece : pieces_) cursors_.push_back({&piece});
    started_ = true;
  }
  if (cursors_.empty()) return std::nullopt;
  // The pieces take turns, so that all their servers are at work.
  Cursor cursor = cursors_.front();
  cursors_.pop_front();
  const Scan& piece = *cursor.piece;
  const auto parts = FirstRun(std::span(piece.parts).subspan(cursor.part));
  const Scan::Part& part = parts.front();
  const int64_t ranges = CountRanges(part);
  // The last range is open, so no size can be stale enough to lose a row.
  PageRange range{part.pages * cursor.range / ranges};
  if (cursor.range + 1 < ranges) range.to = part.pages * (cursor.range + 1) / ranges;
  if (++cursor.range == ranges) cursor = {&piece, cursor.part + parts.size()};
  if (cursor.part < piece.parts.size()) cursors_.push_back(cursor);
  int64_t bytes = 0;
  for (const Scan::Part& each : parts) bytes += each.bytes;
  // Sessions go to slices in order, so one that waits for an earlier slice never holds its session.
  return Slice{bytes / ranges, [this, &piece, parts, range,
                                reader = Reader(piece, parts)](const BatchHandler& handle) mutable {
                 try {
                   for (const Scan::Part& each : parts) Read(piece, each, range, *reader, handle);
                 } catch (const pg::ServerError& error) {
                   piece.snapshot->Mend(reader, error);
                   ThrowUnreadable(error);
                 }
                 RequireUnswapped(piece, parts, reader);
               }};
}

int64_t CopySource::Finish() {
  for (const Scan& piece : pieces_) piece.snapshot->Confirm(piece.table);
  started_ = false;
  return 0;
}

int64_t CopySource::CountRanges(const Scan::Part& part) const {
  const Limits& limits = job().limits();
  // A multiple of the threads, so that they finish together.
  const int64_t rounds = part.bytes / (limits.slice_bytes() * limits.jobs) + 1;
  return std::max<int64_t>(
      std::min({rounds * limits.jobs, part.bytes / kSmallestRangeBytes, part.pages}), 1);
}

void CopySource::Read(const Scan& piece, const Scan::Part& part, PageRange range,
                      pg::Connection& session, const BatchHandler& handle) const {
  Copy(session, piece.CopySubject(part, range.condition()), handle);
}

void CopySource::Copy(pg::Connection& session, const std::string& subject,
                      const BatchHandler& handle) const {
  std::vector<pg::Type> types = pg::TypesOf(table().columns);
  const pg::CopyFormat format = pg::BestFormat(types);
  pg::CopyDecoder decoder(std::move(types), format);
  int64_t received = 0;
  const bool raw = raw_ && format == pg::CopyFormat::kBinary;
  const auto take = [&](std::span<char> rows) {
    received +=
        HandOver(raw ? decoder.Wrap({rows.data(), rows.size()}) : decoder.Decode(rows), handle);
  };
  const int64_t sent =
      session.CopyOut(fmt::format("COPY {} TO STDOUT {}", subject, pg::CopyOptions(format)), take);
  RequireAllArrived(sent, received);
}

}  // namespace caravan::postgres
