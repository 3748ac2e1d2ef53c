#include "service/engine/alerts.h"

#include <curl/curl.h>
#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace caravan::service {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostUnsent = 1000;

struct Reply {
  std::string problem;  // Empty if it was taken. Never has the URL.
  bool is_final = true;
};

size_t Discard(char* /*bytes*/, size_t /*one*/, size_t count, void* /*context*/) { return count; }

int IsStopped(void* stop, curl_off_t /*a*/, curl_off_t /*b*/, curl_off_t /*c*/, curl_off_t /*d*/) {
  return static_cast<const std::stop_token*>(stop)->stop_requested() ? 1 : 0;
}

Reply Post(const std::string& url, const std::string& body, const std::stop_token& stop) {
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> owner(curl_easy_init(),
                                                                  curl_easy_cleanup);
  CURL* const curl = owner.get();
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.c_str());
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, 10L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Discard);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, IsStopped);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &stop);
  if (const CURLcode code = curl_easy_perform(curl); code != CURLE_OK)
    return {curl_easy_strerror(code), false};
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  if (status / 100 == 2) return {};
  return {fmt::format("it answered {}", status), status < 500 && status != 408 && status != 429};
}

}  // namespace

Alerts::Alerts(const Log& log, const StateFile& state)
    : log_(log), state_(state), sender_(log, "the webhook", std::bind_front(&Alerts::Send, this)) {}

void Alerts::Raise(const std::string& kind, const std::string& text, const Log::Fields& fields) {
  Log::Fields logged = fields;
  logged.emplace_back("alert", kind);
  kind == "recovered" ? log_.Info(text, logged) : log_.Fail(text, logged);
  if (state_.config()->webhook.empty()) return;

  using Json = nlohmann::ordered_json;
  // Chat services show `text`, and take <…> in it for a link or a mention.
  std::string shown = "Caravan: " + text;
  std::ranges::replace(shown, '<', '[');
  std::ranges::replace(shown, '>', ']');
  Json body = {{"kind", kind}, {"time", FormatTime(Now())}, {"text", shown}};
  for (const auto& [name, value] : fields) {
    // A server's words may quote a row, and the webhook may be another company's.
    if (name == "error" || name == "hint") continue;
    std::visit([&](const auto& held) { body[std::string(name)] = held; }, value);
  }
  const std::scoped_lock lock(mutex_);
  if (unsent_.size() == kMostUnsent)
    unsent_.erase(unsent_.begin() + 1);  // The first is on its way.
  unsent_.push_back(body.dump(-1, ' ', false, Json::error_handler_t::replace));
  sender_.Wake();
}

std::chrono::microseconds Alerts::Send(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (unsent_.empty()) return 1h;
  if (Now() < next_try_) return next_try_ - Now();
  const std::string body = unsent_.front();
  lock.unlock();
  const auto config = state_.config();
  const Reply reply = config->webhook.empty() ? Reply() : Post(config->webhook, body, stop);
  if (!reply.problem.empty() && (reply.is_final || failures_ == 0))
    log_.Warn("the webhook did not take an alert", {{"error", reply.problem}});
  lock.lock();
  if (reply.is_final) {
    unsent_.pop_front();
    failures_ = 0;
  } else {
    next_try_ = Now() + config->BackOff(++failures_, 1min);
  }
  return 0s;
}

}  // namespace caravan::service
