#include "service/api/router.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "service/web/files.h"

namespace caravan::service::api {
namespace {

// Nothing from elsewhere, nothing inline, and no text ever parsed as markup.
constexpr const char* kPagePolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

/// What stands for each {…} of `pattern`, or nullopt if `path` does not fit it.
std::optional<std::vector<std::string>> Match(std::string_view pattern, std::string_view path) {
  if (std::ranges::count(pattern, '/') != std::ranges::count(path, '/')) return std::nullopt;
  const auto wanted = Split(pattern, '/');
  const auto given = Split(path, '/');
  std::vector<std::string> values;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i].starts_with('{') && !given[i].empty()) {
      values.push_back(PercentDecode(given[i]));
      if (values.back().find('\0') != std::string::npos) return std::nullopt;
    } else if (wanted[i] != given[i]) {
      return std::nullopt;
    }
  }
  return values;
}

std::optional<Response> FindPageFile(const Request& request) {
  if (request.method != "GET" || !request.path.starts_with('/')) return std::nullopt;
  const std::string name = request.path == "/" ? "index.html" : request.path.substr(1);
  const auto contents = web::FindFile(name);
  if (!contents) return std::nullopt;
  return Response{.body = std::string(*contents),
                  .type = std::string(web::MediaType(name)),
                  .headers = {{"Content-Security-Policy", kPagePolicy},
                              {"Cross-Origin-Opener-Policy", "same-origin"},
                              {"Referrer-Policy", "same-origin"}}};
}

Response RefuseUnknownRoute(const Request& request) {
  std::vector<std::string_view> methods;
  for (const Route& route : Routes()) {
    if (Match(route.path, request.path)) methods.push_back(route.method);
  }
  if (methods.empty()) {
    return ErrorResponse(Status::kNotFound, "there is nothing at " + Excerpt(request.path),
                         "/api/v1/openapi.json lists what there is");
  }
  Response response = ErrorResponse(Status::kMethodNotAllowed,
                                    fmt::format("this takes {}", fmt::join(methods, " or ")));
  response.headers.emplace_back("Allow", fmt::to_string(fmt::join(methods, ", ")));
  return response;
}

Status StatusFor(Refusal::Reason reason) {
  switch (reason) {
    case Refusal::Reason::kInvalid:
      return Status::kBadRequest;
    case Refusal::Reason::kNotFound:
      return Status::kNotFound;
    case Refusal::Reason::kConflict:
      return Status::kConflict;
    case Refusal::Reason::kBusy:
      return Status::kUnavailable;
  }
  return Status::kFailed;
}

Parameters ReadParameters(const Route& route, const Request& request) {
  if (route.method == "GET") return Parameters::FromQuery(request.query, route.parameters);
  if (!request.query.empty()) {
    throw Refusal(Refusal::Reason::kInvalid, "this takes no query", "send JSON in the body");
  }
  return Parameters::FromBody(request.body, route.parameters);
}

}  // namespace

std::variant<Response, Work> Router::Screen(const Request& request) {
  try {
    return Admit(request);
  } catch (const http::Refusal& refusal) {
    LogStranger(request, refusal.what());
    Response response = ErrorResponse(refusal.status(), refusal.what());
    if (refusal.status() == Status::kUnauthorized) {
      response.headers.emplace_back("WWW-Authenticate", "Bearer realm=\"caravan\"");
    }
    return response;
  }
}

std::variant<Response, Work> Router::Admit(const Request& request) {
  const auto endpoint = service_.endpoint();
  CheckSite(request, *endpoint);
  if (auto file = FindPageFile(request)) return *std::move(file);

  const auto routes = Routes();
  const auto route = std::ranges::find_if(routes, [&](const Route& each) {
    return each.method == request.method && Match(each.path, request.path);
  });
  const bool is_public = route != routes.end() && route->access == Route::Access::kPublic;
  const Caller caller = is_public ? Caller() : Identify(request, *endpoint);
  if (route == routes.end()) return RefuseUnknownRoute(request);
  if (route->access == Route::Access::kOperator && !caller.is_operator) {
    log_.Warn("action refused", {{"token", caller.name},
                                 {"peer", request.peer},
                                 {"request", fmt::format("{} {}", route->method, route->path)}});
    return ErrorResponse(Status::kForbidden,
                         fmt::format("the token {} is read-only", Excerpt(caller.name)),
                         "this needs an operator's token");
  }
  return [this, route, caller](const Request& whole) { return Answer(*route, caller, whole); };
}

Response Router::Answer(const Route& route, const Caller& caller, const Request& request) const {
  try {
    return route.answer(
        {service_, caller, *Match(route.path, request.path), ReadParameters(route, request)});
  } catch (const Refusal& refusal) {
    return ErrorResponse(StatusFor(refusal.reason()), refusal.what(), refusal.hint());
  } catch (const std::exception& failure) {
    log_.Fail("request failed", {{"token", caller.name},
                                 {"request", fmt::format("{} {}", route.method, route.path)},
                                 {"error", std::string(failure.what())}});
    const auto* const error = dynamic_cast<const Error*>(&failure);
    return ErrorResponse(Status::kFailed, failure.what(), error != nullptr ? error->hint() : "");
  }
}

void Router::LogStranger(const Request& request, const std::string& reason) {
  ++unlogged_;
  const auto now = std::chrono::steady_clock::now();
  if (now < quiet_until_) return;
  quiet_until_ = now + std::chrono::seconds(1);
  log_.Warn("request refused",
            {{"peer", request.peer}, {"error", reason}, {"count", std::exchange(unlogged_, 0)}});
}

}  // namespace caravan::service::api
