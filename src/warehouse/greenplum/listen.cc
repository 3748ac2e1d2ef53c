#include "warehouse/greenplum/listen.h"

#include <fmt/format.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "core/error.h"

namespace caravan::greenplum {
namespace {

constexpr const char* kLoopback = "127.0.0.1";

uint16_t ParsePort(std::string_view text) {
  uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), port);
  if (error == std::errc() && end == text.end()) return port;
  throw Error(ErrorKind::kUsage, fmt::format("--listen: {} is not a port", Excerpt(text)),
              "write ADDRESS, ADDRESS:PORT or ADDRESS:FIRST-LAST");
}

}  // namespace

EndpointOptions ParseListen(std::string_view text) {
  EndpointOptions options;
  const size_t colon = text.rfind(':');
  if (colon != std::string_view::npos && (text.find(':') == colon || text[colon - 1] == ']')) {
    const std::string_view ports = text.substr(colon + 1);
    options.first_port = ParsePort(ports.substr(0, ports.find('-')));
    options.last_port = ParsePort(ports.substr(ports.find('-') + 1));
    text = text.substr(0, colon);
  }
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  options.listen = text == "localhost" ? kLoopback : text;
  return options;
}

std::string LocalAddress(int socket) {
  sockaddr_storage storage{};
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXHOST> host{};
  const bool found =
      getsockname(socket, address, &size) == 0 && storage.ss_family != AF_UNIX &&
      getnameinfo(address, size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST) == 0;
  return found ? host.data() : kLoopback;
}

std::string LocalAddressTowards(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), "9", &hints, &found) != 0) return kLoopback;
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  const int probe = socket(found->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (probe < 0) return kLoopback;
  const bool routed = connect(probe, found->ai_addr, found->ai_addrlen) == 0;
  const std::string address = routed ? LocalAddress(probe) : kLoopback;
  close(probe);
  return IsLoopback(address) ? kLoopback : address;
}

bool IsLoopback(std::string_view address) {
  return address.starts_with("127.") || address == "::1";
}

}  // namespace caravan::greenplum
