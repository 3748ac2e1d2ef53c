#include "health/server.h"

#include "pg/url.h"

namespace caravan::health {

Server::Server(const std::string& url, std::stop_token stop)
    : connection({url}, std::move(stop)),
      kind(warehouse::KindOf(connection)),
      label(pg::DescribeUrl(url)) {}

}  // namespace caravan::health
