#include "service/api/message.h"

#include <arrow/util/uri.h>
#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <ranges>

#include "core/names.h"

namespace caravan::service::api {

std::string_view Request::header(std::string_view name) const {
  const std::string* found = nullptr;
  for (const auto& [key, value] : headers) {
    if (key.size() != name.size() || ToLower(key) != name) continue;
    if (found != nullptr) {
      throw http::Refusal(Status::kBadRequest, fmt::format("the header {} comes twice", key));
    }
    found = &value;
  }
  return found != nullptr ? *found : std::string_view();
}

Response JsonResponse(const Json& document, Status status) {
  // A message may quote bytes that are not UTF-8.
  return {status, document.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n'};
}

Response ErrorResponse(Status status, const std::string& message, const std::string& hint) {
  return JsonResponse({{"error", message}, {"hint", hint}}, status);
}

std::string PercentDecode(std::string_view text) { return arrow::util::UriUnescape(text); }

std::string PercentEncode(std::string_view text) { return arrow::util::UriEscape(text); }

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (const auto piece : std::views::split(text, separator)) {
    pieces.emplace_back(piece.begin(), piece.end());
  }
  return pieces;
}

}  // namespace caravan::service::api
