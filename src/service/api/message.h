#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "http/refusal.h"

namespace caravan::service::api {

using http::Status;

using Json = nlohmann::ordered_json;
using Headers = std::vector<std::pair<std::string, std::string>>;

struct Request {
  std::string peer;    // The client's address.
  std::string method;  // HEAD reads as GET.
  std::string path;    // Still percent-encoded, as is `query`.
  std::string query;
  Headers headers;
  std::string body;

  /// By its name in lower case. Empty if it is absent; throws http::Refusal if it comes twice.
  [[nodiscard]] std::string_view header(std::string_view name) const;
};

struct Response {
  Status status = Status::kOk;
  std::string body;
  std::string type = "application/json";
  Headers headers;
};

Response JsonResponse(const Json& document, Status status = Status::kOk);
/// `{"error": …, "hint": …}`, as the command line prints it.
Response ErrorResponse(Status status, const std::string& message, const std::string& hint = {});

std::string PercentDecode(std::string_view text);
std::string PercentEncode(std::string_view text);

/// The pieces between `separator`s, empty ones too.
std::vector<std::string_view> Split(std::string_view text, char separator);

}  // namespace caravan::service::api
