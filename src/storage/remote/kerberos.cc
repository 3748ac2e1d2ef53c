#include "storage/remote/kerberos.h"

#include <arrow/util/base64.h>
#include <fmt/format.h>
#include <gssapi/gssapi_krb5.h>
#include <krb5.h>

#include <array>
#include <ctime>
#include <functional>
#include <mutex>

#include "storage/remote/attempt.h"
#include "storage/settings.h"

namespace caravan::storage {
namespace {

constexpr const char* kCache = "MEMORY:caravan";

/// Frees what a C call gave, at the end of the scope.
class Finally {
 public:
  explicit Finally(std::function<void()> free) : free_(std::move(free)) {}
  Finally(const Finally&) = delete;
  Finally& operator=(const Finally&) = delete;
  ~Finally() { free_(); }

 private:
  std::function<void()> free_;
};

[[noreturn]] void Fail(krb5_error_code code, const std::string& message, std::string hint) {
  if (code == KRB5_KDC_UNREACH || code == KRB5KDC_ERR_SVC_UNAVAILABLE) {
    throw Transient(message, /*answered=*/true);
  }
  throw Error(message, std::move(hint));
}

struct Lifetime {
  std::time_t start = 0;
  std::time_t end = 0;
};

/// Puts a new ticket in kCache. If that fails, the old one stays.
Lifetime LogIn(const Settings& settings) {
  krb5_context context = nullptr;
  krb5_principal principal = nullptr;
  krb5_keytab keytab = nullptr;
  krb5_ccache cache = nullptr;
  krb5_creds ticket{};
  const Finally free([&] {
    if (context == nullptr) return;
    krb5_free_cred_contents(context, &ticket);
    if (cache != nullptr) krb5_cc_close(context, cache);
    if (keytab != nullptr) krb5_kt_close(context, keytab);
    krb5_free_principal(context, principal);
    krb5_free_context(context);
  });
  const auto check = [&](krb5_error_code code) {
    if (code == 0) return;
    const char* const text = krb5_get_error_message(context, code);
    const Finally free_text([&] { krb5_free_error_message(context, text); });
    Fail(code,
         fmt::format("cannot log in as {} with {}: {}", settings.principal, settings.keytab, text),
         "klist -k shows the principals of a keytab; KRB5_CONFIG names the realm's settings");
  };
  check(krb5_init_context(&context));
  check(krb5_parse_name(context, settings.principal.c_str(), &principal));
  check(krb5_kt_resolve(context, ("FILE:" + settings.keytab).c_str(), &keytab));
  const std::time_t start = std::time(nullptr);
  check(krb5_get_init_creds_keytab(context, &ticket, principal, keytab, 0, nullptr, nullptr));
  check(krb5_cc_resolve(context, kCache, &cache));
  check(krb5_cc_initialize(context, cache, ticket.client));
  check(krb5_cc_store_cred(context, cache, &ticket));
  // Kerberos's times are unsigned, and by the KDC's clock.
  return {start, start + (static_cast<uint32_t>(ticket.times.endtime) -
                          static_cast<uint32_t>(ticket.times.authtime))};
}

void KeepLoggedIn(const Settings& settings) {
  static Lifetime life;
  if (std::time(nullptr) < life.start + (life.end - life.start) / 2) return;
  try {
    life = LogIn(settings);
  } catch (const Transient&) {
    if (std::time(nullptr) >= life.end) throw;
  }
}

std::string Explain(OM_uint32 code, int kind) {
  OM_uint32 ignored = 0;
  OM_uint32 more = 0;
  gss_buffer_desc text{};
  gss_display_status(&ignored, code, kind, GSS_C_NO_OID, &more, &text);
  const Finally free([&] { gss_release_buffer(&ignored, &text); });
  return {static_cast<const char*>(text.value), text.length};
}

}  // namespace

std::string NegotiateToken(const std::string& host) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const bool has_keytab = !ProcessSettings().keytab.empty();
  if (has_keytab) KeepLoggedIn(ProcessSettings());

  OM_uint32 minor = 0;
  gss_name_t server = GSS_C_NO_NAME;
  gss_ctx_id_t context = GSS_C_NO_CONTEXT;
  gss_buffer_desc token{};
  // This holds for one thread, so libpq and librdkafka go on using the user's own tickets.
  if (has_keytab) gss_krb5_ccache_name(&minor, kCache, nullptr);
  const Finally free([&] {
    gss_release_buffer(&minor, &token);
    gss_delete_sec_context(&minor, &context, GSS_C_NO_BUFFER);
    gss_release_name(&minor, &server);
    gss_krb5_ccache_name(&minor, nullptr, nullptr);
  });
  const auto check = [&](OM_uint32 major) {
    if (GSS_ERROR(major) == 0) return;
    Fail(static_cast<krb5_error_code>(minor),
         fmt::format("cannot get a Kerberos ticket for HTTP/{}: {}", host,
                     minor != 0 ? Explain(minor, GSS_C_MECH_CODE) : Explain(major, GSS_C_GSS_CODE)),
         has_keytab ? "name the NameNode as its principal does"
                    : "run kinit, or give --keytab and --principal");
  };
  std::string service = "HTTP@" + host;
  gss_buffer_desc name{service.size(), service.data()};
  check(gss_import_name(&minor, &name, GSS_C_NT_HOSTBASED_SERVICE, &server));
  std::array<unsigned char, 6> spnego_id{0x2b, 6, 1, 5, 5, 2};  // 1.3.6.1.5.5.2
  gss_OID_desc spnego{spnego_id.size(), spnego_id.data()};
  check(gss_init_sec_context(&minor, GSS_C_NO_CREDENTIAL, &context, server, &spnego, 0, 0,
                             GSS_C_NO_CHANNEL_BINDINGS, GSS_C_NO_BUFFER, nullptr, &token, nullptr,
                             nullptr));
  return arrow::util::base64_encode({static_cast<const char*>(token.value), token.length});
}

}  // namespace caravan::storage
