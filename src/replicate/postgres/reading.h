#pragma once

// The two ways to read a slot. Neither moves it.

#include <functional>
#include <memory>

#include "replicate/postgres/position.h"

namespace caravan::replicate::wal {

/// Streams the transactions from `start` on. All before `position` is durable.
std::unique_ptr<pg::LogStream> StartReplication(pg::Connection log, const Position& position,
                                                pg::Lsn start, Job& job);

/// Hands over the messages from where the slot is up to `end`, and then a keepalive; or none, if
/// that is too little to be worth it or too much.
///
/// A stream costs the server a system call and a packet for each message, which is three quarters
/// of its work. A query does not, but the server keeps all of its result in a temporary file.
void PeekAtBacklog(const pg::Address& address, const Position& position, pg::Lsn end, Job& job,
                   const std::function<void(const pg::LogStream::Message&)>& handle);

}  // namespace caravan::replicate::wal
