#include "warehouse/postgres/copy_channel.h"

#include <fmt/format.h>

#include <charconv>

#include "pg/render.h"
#include "warehouse/postgres/hidden.h"

namespace caravan::postgres {
namespace {

/// More than the socket's buffers hold, so a row is still here when its refusal comes.
constexpr size_t kRememberedBytes = 12 << 20;

/// What follows the relation in `COPY orders, line 7, column qty: "x"`; empty if it is not there.
std::string_view AfterLineWord(const pg::ServerError& error, const TableName& relation) {
  const std::string start = fmt::format("COPY {}, line ", relation.name);
  const size_t at = error.context().find(start);
  return at == std::string::npos ? "" : std::string_view(error.context()).substr(at + start.size());
}

}  // namespace

CopyChannel::CopyChannel(pg::Pool::Lease session, TableName relation, const Load& load, Job& job)
    : session_(std::move(session)),
      relation_(std::move(relation)),
      load_(load),
      job_(job),
      needed_text_(load.as_text) {}

void CopyChannel::Send(const Batch& batch, pg::CopyEncoder& encoder, pg::Conformer& conformer) {
  if (batch.rows == 0) return;
  // Text is kept once it was needed, since each change of format is a new statement.
  const bool is_raw = !batch.raw.empty();
  if (!is_raw && encoder.FormatFor(batch) == pg::CopyFormat::kText) needed_text_ = true;
  const pg::CopyFormat format = needed_text_ ? pg::CopyFormat::kText : pg::CopyFormat::kBinary;
  const std::string_view rows = is_raw ? batch.raw : encoder.Encode(batch, format);

  const std::scoped_lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
  try {
    Transmit(batch, rows, format, encoder.row_ends(), conformer);
  } catch (...) {
    failure_ = std::current_exception();  // Other threads must not report its aftermath instead.
    throw;
  }
}

void CopyChannel::Transmit(const Batch& batch, std::string_view rows, pg::CopyFormat format,
                           std::span<const size_t> row_ends, pg::Conformer& conformer) {
  if (job_.keeps_rejects()) {
    const auto send = [&](int64_t first, int64_t last) {
      const size_t start = first == 0 ? 0 : row_ends[first - 1];
      Begin(format);
      session_->PutCopyData(rows.substr(start, row_ends[last - 1] - start));
      End();
    };
    Sift(batch, 0, batch.rows, send, conformer);
  } else {
    if (open_ != format) {
      EndOrExplain(conformer);
      Begin(format);
    }
    Remember(batch, rows.size());
    session_->PutCopyData(rows);
    if (session_->copy_interrupted()) EndOrExplain(conformer);
  }
}

int64_t CopyChannel::Close(pg::Conformer& conformer) {
  EndOrExplain(conformer);
  return stored_;
}

void CopyChannel::Begin(pg::CopyFormat format) {
  const Table shape{.columns = load_.columns};
  session_->BeginCopyIn(fmt::format("COPY {} ({}) FROM STDIN {}", relation_.sql(),
                                    QuoteNames(shape.column_names()), pg::CopyOptions(format)));
  if (format == pg::CopyFormat::kBinary) session_->PutCopyData(pg::kBinaryHeader);
  open_ = format;
  sent_ = 0;
  recent_.clear();
  recent_bytes_ = 0;
}

void CopyChannel::End() {
  if (std::exchange(open_, std::nullopt) == pg::CopyFormat::kBinary) {
    session_->PutCopyData(pg::kBinaryTrailer);
  }
  stored_ += session_->EndCopyIn();
}

void CopyChannel::EndOrExplain(pg::Conformer& conformer) {
  if (!open_) return;
  try {
    End();
  } catch (const pg::ServerError& error) {
    const std::string_view place = AfterLineWord(error, relation_);
    int64_t line = 0;
    std::from_chars(place.begin(), place.end(), line);
    for (const Sent& sent : recent_) {
      const int64_t row = line - 1 - sent.rows_before;
      if (row >= 0 && row < sent.batch.rows) {
        conformer.Reject(sent.batch, row, Explain(error, sent.batch, row));
      }
    }
    throw Error(fmt::format("cannot load {}: {}", load_.label, Unhide(error.what(), load_.label)),
                error.hint());
  }
}

void CopyChannel::Remember(const Batch& batch, size_t bytes) {
  if (!batch.origin.unit.empty()) {
    for (; recent_bytes_ > kRememberedBytes; recent_.pop_front()) {
      recent_bytes_ -= recent_.front().bytes;
    }
    recent_.push_back({sent_, bytes, batch});
    recent_bytes_ += bytes;
  }
  sent_ += batch.rows;
}

void CopyChannel::Sift(const Batch& batch, int64_t first, int64_t last,
                       const std::function<void(int64_t, int64_t)>& send,
                       pg::Conformer& conformer) {
  const auto error = session_->Attempt([&] { send(first, last); });
  if (!error) return;
  if (!error->is_about_data()) throw pg::ServerError(*error);
  if (last - first == 1) return conformer.Reject(batch, first, Explain(*error, batch, first));
  const int64_t middle = (first + last) / 2;
  Sift(batch, first, middle, send, conformer);
  Sift(batch, middle, last, send, conformer);
}

BadRow CopyChannel::Explain(const pg::ServerError& error, const Batch& batch, int64_t row) const {
  BadRow bad{.reason = Unhide(error.what(), load_.label), .hint = error.hint()};
  std::string_view rest = AfterLineWord(error, relation_);
  rest.remove_prefix(std::min(rest.find_first_not_of("0123456789"), rest.size()));
  for (size_t i = 0; i < load_.columns.size(); ++i) {
    const std::string mention = ", column " + load_.columns[i].name;
    if (rest != mention && !rest.starts_with(mention + ':') && !rest.starts_with(mention + '\n')) {
      continue;
    }
    bad.column = load_.columns[i].name;
    bad.value = pg::TextOf(*batch.columns[i], row);
  }
  if (bad.value) bad.reason = "was refused: " + bad.reason;
  return bad;
}

}  // namespace caravan::postgres
