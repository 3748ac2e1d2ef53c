#include "storage/remote/http.h"

#include <curl/curl.h>

namespace caravan::storage {
namespace {

size_t Keep(char* bytes, size_t /*one*/, size_t count, void* body) noexcept {
  try {
    static_cast<std::string*>(body)->append(bytes, count);
    return count;
  } catch (const std::bad_alloc&) {
    return CURL_WRITEFUNC_ERROR;
  }
}

size_t Supply(char* out, size_t /*one*/, size_t count, void* source) noexcept {
  auto& stream = *static_cast<std::iostream*>(source);
  stream.read(out, static_cast<std::streamsize>(count));
  return stream.bad() ? CURL_READFUNC_ABORT : stream.gcount();
}

std::vector<std::string> HeaderValues(CURL* curl, const char* name) {
  std::vector<std::string> values;
  curl_header* header = nullptr;
  while (curl_easy_header(curl, name, values.size(), CURLH_HEADER, -1, &header) == CURLHE_OK) {
    values.emplace_back(header->value);
  }
  return values;
}

/// The rest of a URL may hold a token.
std::string ServerOf(const std::string& url) {
  return url.substr(0, url.find_first_of("/?", url.find("//") + 2));
}

}  // namespace

Http::Handle Http::Borrow() {
  const std::scoped_lock lock(mutex_);
  if (idle_.empty()) idle_.emplace_back(curl_easy_init(), curl_easy_cleanup);
  Handle handle = std::move(idle_.back());
  idle_.pop_back();
  if (!handle) throw std::bad_alloc();
  return handle;
}

HttpReply Http::Send(Attempt& attempt, const HttpRequest& request) {
  Handle handle = Borrow();
  CURL* const curl = handle.get();
  HttpReply reply;
  curl_slist* list = curl_slist_append(nullptr, "Expect:");
  for (const std::string& header : request.headers) list = curl_slist_append(list, header.c_str());
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(list, curl_slist_free_all);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, list);
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, scheme_.c_str());
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request.method);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Keep);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply.body);
  if (const std::string file = EnvironmentVariable("SSL_CERT_FILE"); !file.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, file.c_str());
  }
  const auto body = request.body != nullptr ? request.body->Open() : nullptr;
  if (body) {
    curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, 512L << 10);
    curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, curl_off_t{request.body->size});
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, Supply);
    curl_easy_setopt(curl, CURLOPT_READDATA, body.get());
  }
  attempt.Govern(curl);
  // A failed handle is dropped, and its connections with it.
  if (const CURLcode code = curl_easy_perform(curl)) attempt.Fail(code, ServerOf(request.url));

  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply.status);
  for (const std::string& value : HeaderValues(curl, "Location")) reply.location = value;
  for (const std::string& value : HeaderValues(curl, "Set-Cookie")) {
    reply.cookies.push_back(value.substr(0, value.find(';')));
  }
  for (const std::string& value : HeaderValues(curl, "WWW-Authenticate")) {
    reply.wants_kerberos |= reply.status == 401 && value.starts_with("Negotiate");
  }
  curl_easy_reset(curl);
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(handle));
  return reply;
}

}  // namespace caravan::storage
