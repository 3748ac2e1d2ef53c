#include "service/config/endpoint.h"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "core/error.h"
#include "core/names.h"

namespace caravan::service {
namespace {

constexpr const char* kUsualVariable = "CARAVAN_TOKEN";

/// nullopt unless it is an IP address.
std::optional<bool> IsLoopback(const std::string& host) {
  if (in_addr four{}; inet_pton(AF_INET, host.c_str(), &four) == 1)
    return ntohl(four.s_addr) >> 24 == IN_LOOPBACKNET;
  if (in6_addr six{}; inet_pton(AF_INET6, host.c_str(), &six) == 1)
    return IN6_IS_ADDR_LOOPBACK(&six) != 0;
  return std::nullopt;
}

void ParseListen(const std::string& text, Endpoint& endpoint) {
  const size_t colon = text.rfind(':');
  std::string host = text.substr(0, colon);
  const bool has_brackets = host.starts_with('[') && host.ends_with(']');
  if (has_brackets) host = host.substr(1, host.size() - 2);
  if (host == "localhost") host = "127.0.0.1";
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data() + colon + 1, end, endpoint.port);
  if (error != std::errc() || stop != end || !IsLoopback(host).has_value() ||
      has_brackets != (host.find(':') != std::string::npos)) {
    throw Error(Excerpt(text) + " is not an IP address and a port",
                "write 127.0.0.1:8080, 0.0.0.0:8080 or [::1]:8080");
  }
  endpoint.host = host;
}

Endpoint ReadAddress(const Section& serve) {
  Endpoint endpoint;
  serve.Parse("listen", [&](const std::string& text) { ParseListen(text, endpoint); });
  serve.ReadPath("tls_cert", endpoint.tls_certificate);
  serve.ReadPath("tls_key", endpoint.tls_key);
  if (serve.Has("tls_cert") != serve.Has("tls_key"))
    serve.Fail(serve.Has("tls_key") ? "tls_key" : "tls_cert", "tls_cert and tls_key go together");
  serve.Read("hosts", endpoint.hosts);
  for (std::string& host : endpoint.hosts) {
    host = ToLower(host);
    if (host.empty() || host.find_first_of("/* ") != std::string::npos ||
        std::ranges::count(host, ':') == 1) {
      serve.Fail("hosts", "hosts takes whole names, with no scheme and no port");
    }
  }
  return endpoint;
}

void AddToken(const Section& section, Token token, std::string_view key, Endpoint& endpoint) {
  if (std::ranges::any_of(token.secret, [](char c) { return c <= ' ' || c > '~'; }))
    section.Fail(key, "a token must be of visible ASCII characters, with no spaces");
  for (const Token& other : endpoint.tokens) {
    if (other.name == token.name)
      section.Fail("name", "two tokens are called " + Excerpt(other.name));
    if (other.secret == token.secret)
      section.Fail(key, "this token has the same secret as " + Excerpt(other.name));
  }
  endpoint.tokens.push_back(std::move(token));
}

void AddOwnToken(const Section& serve, bool is_alone, Endpoint& endpoint) {
  auto secret = serve.Secret("token_env", "token_file");
  const char* const usual = std::getenv(kUsualVariable);
  if (!secret && is_alone && usual != nullptr && *usual != '\0') secret = usual;
  if (secret)
    AddToken(serve, {"operator", *secret, true},
             serve.Has("token_file") ? "token_file" : "token_env", endpoint);
}

void AddNamedToken(const Section& entry, Endpoint& endpoint) {
  entry.Allow({"name", "role", "env", "file"});
  const std::string role = entry.Require("role");
  if (role != "read-only" && role != "operator")
    entry.Fail("role", R"(role must be "read-only" or "operator")");
  const auto secret = entry.Secret("env", "file");
  if (!secret) entry.Fail("env", R"([[token]] needs env = "NAME" or file = "PATH")");
  AddToken(entry, {entry.Require("name"), *secret, role == "operator"},
           entry.Has("env") ? "env" : "file", endpoint);
}

}  // namespace

Endpoint ReadEndpoint(const Section& file) {
  const Section serve = file.Child("serve");
  Endpoint endpoint = ReadAddress(serve);
  bool no_token = false;
  serve.Read("no_token", no_token);
  AddOwnToken(serve, !no_token && !file.Has("token"), endpoint);
  for (const Section& entry : file.Children("token")) AddNamedToken(entry, endpoint);

  if (no_token && !endpoint.tokens.empty()) serve.Fail("no_token", "no_token goes with no tokens");
  const std::string hint = fmt::format(
      "set {} to a secret, such as the output of `openssl rand -hex 32`", kUsualVariable);
  if (endpoint.tokens.empty() && IsLoopback(endpoint.host) != true)
    serve.Fail("listen", "it takes a token to listen beyond loopback", hint);
  if (endpoint.tokens.empty() && !no_token) serve.Fail("token_env", "there is no token", hint);
  return endpoint;
}

Endpoint ReadEndpoint(const std::string& path) {
  const Section file = Section::Load(path);
  const Section serve = file.Child("serve");
  Endpoint endpoint = ReadAddress(serve);
  const auto if_at_hand = [](const auto& add) {
    try {
      add();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is another user's.
    }
  };
  if_at_hand([&] { AddOwnToken(serve, !file.Has("token"), endpoint); });
  for (const Section& entry : file.Children("token"))
    if_at_hand([&] { AddNamedToken(entry, endpoint); });
  return endpoint;
}

}  // namespace caravan::service
