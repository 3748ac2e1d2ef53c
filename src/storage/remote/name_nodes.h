#pragma once

#include <chrono>
#include <mutex>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "storage/remote/http.h"

namespace caravan::storage {

/// A WebHDFS server's answer, which may be one of Hadoop's exceptions.
struct HdfsReply {
  HttpReply http;
  std::string exception;  // The name of its class, without the package.
  std::string message;

  explicit HdfsReply(HttpReply reply);

  [[nodiscard]] bool ok() const { return http.status / 100 == 2; }
  [[nodiscard]] bool Mentions(std::string_view text) const {
    return message.find(text) != std::string::npos;
  }
  /// Whether there is nothing at the path.
  [[nodiscard]] bool is_missing() const;

  /// Unless ok(), these throw Transient, Denied or Error.
  void Require() const;
  [[nodiscard]] nlohmann::json Member(const char* name) const;
};

/// Sends WebHDFS requests to whichever NameNode is active, as this user. Safe from any thread.
class NameNodes {
 public:
  explicit NameNodes(const Url& url);

  /// `query` is like `op=MKDIRS`, and encoded. Throws Transient if this NameNode is dead or on
  /// standby; the next call then goes to another.
  HdfsReply Ask(Attempt& attempt, const char* method, const std::string& key,
                const std::string& query);

  /// Reads a file or, with a `body`, writes it, at the DataNode that the NameNode names.
  HdfsReply Transfer(Attempt& attempt, const std::string& key, const std::string& query,
                     const Payload* body = nullptr);

 private:
  struct Node {
    std::string address;  // With the port.
    std::string cookie;   // Stands in for a Kerberos ticket, for some hours.
  };

  HdfsReply AskNode(Attempt& attempt, Node& node, const char* method, const std::string& target,
                    bool has_token);
  HdfsReply AskActive(Attempt& attempt, const char* method, const std::string& target,
                      bool has_token);
  /// Empty without Kerberos.
  std::string DelegationToken(Attempt& attempt);

  Http http_;
  std::string user_;
  std::mutex mutex_;  // For all below, but the nodes' addresses.
  std::vector<Node> nodes_;
  size_t active_ = 0;
  bool uses_kerberos_ = false;
  std::string token_;
  std::chrono::steady_clock::time_point token_due_;
};

/// `/key`, encoded for a URL's path or query.
std::string EncodePath(std::string_view key);

}  // namespace caravan::storage
