#pragma once

#include <memory>
#include <string_view>

#include "http/connection.h"
#include "warehouse/greenplum/endpoint/session.h"

namespace caravan::greenplum {

namespace asio = boost::asio;
using http::Connection;
using http::Task;

/// Serves the request whose head has just been read: a gpfdist GET or POST, a download or an
/// upload. `subpath` is what follows the session's path. Throws as Connection does.
Task<> ServeRequest(std::shared_ptr<Connection> connection, std::shared_ptr<Session> session,
                    std::string_view subpath);

}  // namespace caravan::greenplum
