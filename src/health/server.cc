#include "health/server.h"

#include "pg/url.h"

namespace caravan::health {

Server::Server(const pg::Address& address, std::stop_token stop)
    : connection(address, std::move(stop)),
      kind(warehouse::KindOf(connection)),
      label(pg::DescribeUrl(address.url)) {}

}  // namespace caravan::health
