#include "service/api/gate.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>

#include "core/error.h"
#include "core/names.h"

namespace caravan::service::api {
namespace {

using Digest = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

/// Digests have one length, so comparing them does not give away that of a secret.
Digest DigestOf(std::string_view text) {
  Digest digest{};
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return digest;
}

std::string WithoutPort(std::string_view authority) {
  const size_t last = authority.find_last_not_of("0123456789");
  const bool has_port = last != std::string_view::npos && authority[last] == ':';
  return ToLower(has_port ? authority.substr(0, last) : authority);
}

bool IsAddress(const std::string& host) {
  in6_addr parsed{};
  return host.starts_with('[') && host.ends_with(']')
             ? inet_pton(AF_INET6, host.substr(1, host.size() - 2).c_str(), &parsed) == 1
             : inet_pton(AF_INET, host.c_str(), &parsed) == 1;
}

bool IsConfigured(const std::string& host, const Endpoint& endpoint) {
  return std::ranges::find(endpoint.hosts, host) != endpoint.hosts.end();
}

bool IsOwnOrigin(const std::string& origin, std::string_view authority, const Endpoint& endpoint) {
  if (!origin.starts_with("http://") && !origin.starts_with("https://")) return false;
  const std::string site = origin.substr(origin.find("//") + 2);
  // A proxy may put the service's own address in Host.
  return site == ToLower(authority) || IsConfigured(WithoutPort(site), endpoint);
}

}  // namespace

void CheckSite(const Request& request, const Endpoint& endpoint) {
  const std::string_view authority = request.header("host");
  const std::string host = WithoutPort(authority);
  // Some load balancers probe with no Host. A browser always sends one.
  const bool is_probe = authority.empty() && request.path == "/healthz";
  if (!is_probe && host != "localhost" && !IsAddress(host) && !IsConfigured(host, endpoint)) {
    throw http::Refusal(Status::kForbidden,
                        fmt::format("{} is not among `hosts` under [serve]", Excerpt(host)));
  }
  const std::string origin = ToLower(request.header("origin"));
  if (origin.empty()) return;
  if (!IsOwnOrigin(origin, authority, endpoint)) {
    throw http::Refusal(Status::kForbidden,
                        fmt::format("pages from {} may not call this service", Excerpt(origin)));
  }
  // Another port of a configured name is another site, and a browser lets it send JSON only with
  // our consent, which is never given.
  if (request.method != "GET" && !request.header("content-type").starts_with("application/json")) {
    throw http::Refusal(Status::kForbidden, "a page must send Content-Type: application/json");
  }
}

Caller Identify(const Request& request, const Endpoint& endpoint) {
  if (endpoint.tokens.empty()) return {"anonymous", true};
  constexpr std::string_view kScheme = "bearer ";
  const std::string_view credentials = request.header("authorization");
  if (ToLower(credentials.substr(0, kScheme.size())) != kScheme) {
    throw http::Refusal(Status::kUnauthorized,
                        "this needs a token, sent as `Authorization: Bearer TOKEN`");
  }
  const Digest given = DigestOf(Trim(credentials.substr(kScheme.size())));
  const Token* match = nullptr;
  for (const Token& token : endpoint.tokens) {
    const Digest secret = DigestOf(token.secret);
    if (CRYPTO_memcmp(given.data(), secret.data(), given.size()) == 0) match = &token;
  }
  if (match == nullptr) throw http::Refusal(Status::kUnauthorized, "the token is wrong");
  return {match->name, match->is_operator};
}

}  // namespace caravan::service::api
