#include "warehouse/greenplum/endpoint/transfer.h"

#include <fmt/format.h>

#include "warehouse/greenplum/endpoint/drain_session.h"
#include "warehouse/greenplum/endpoint/feed_session.h"

namespace caravan::greenplum {

Transfer::Transfer(Endpoint& endpoint, std::shared_ptr<Session> session,
                   const std::stop_token& stop)
    : endpoint_(endpoint),
      session_(std::move(session)),
      path_(endpoint.Add(session_)),
      on_stop_(stop, [this] { session_->Fail(Error(ErrorKind::kCancelled, "cancelled")); }) {}

Transfer::~Transfer() {
  Fail("the transfer was abandoned");
  endpoint_.Remove(path_);
}

std::string Transfer::Url(std::string_view scheme) const {
  return fmt::format("{}{}://{}{}", scheme, endpoint_.uses_tls() ? "s" : "", endpoint_.authority(),
                     path_);
}

TransferStats Transfer::stats() const { return session_->stats(); }

void Transfer::Close() { session_->Close(); }

void Transfer::Fail(const std::string& message) { session_->Fail(Error(message)); }

Feed::Feed(Endpoint& endpoint, const std::stop_token& stop, size_t budget)
    : Transfer(endpoint, std::make_shared<FeedSession>(budget), stop) {}

void Feed::Send(std::optional<int> segment, std::string rows) {
  static_cast<FeedSession&>(session()).Send(segment, std::move(rows));
}

void Feed::Finish() { static_cast<FeedSession&>(session()).Finish(); }

Drain::Drain(Endpoint& endpoint, const std::stop_token& stop, size_t budget)
    : Transfer(endpoint, std::make_shared<DrainSession>(budget), stop) {}

std::optional<Block> Drain::Receive() { return static_cast<DrainSession&>(session()).Receive(); }

}  // namespace caravan::greenplum
