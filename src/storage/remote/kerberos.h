#pragma once

#include <string>

namespace caravan::storage {

/// A SPNEGO token, in base64, that proves this user to the web server on `host`. With a keytab in
/// the Settings, the tickets stay in this process's memory and are got anew at half their life;
/// without one, they are those in the user's cache. Throws Transient if no KDC answers, and
/// otherwise Error. Safe from any thread.
std::string NegotiateToken(const std::string& host);

}  // namespace caravan::storage
