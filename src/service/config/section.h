#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace caravan::service {

/// One table of a TOML file. Every error is an Error(kUsage) that names the file and the line, and
/// repeats no value that may be a secret. A Read() leaves its variable alone if there is no key.
class Section {
 public:
  using Keys = std::vector<std::string_view>;

  static Section Load(const std::string& path);

  /// Throws for a key that is not one of these.
  void Allow(const Keys& keys) const;
  [[nodiscard]] bool Has(std::string_view key) const;
  [[nodiscard]] bool HasTable(std::string_view key) const;
  [[nodiscard]] std::vector<std::string> keys() const;
  /// The same for two sections only if they say the same.
  [[nodiscard]] std::string signature() const;
  /// That has the file.
  [[nodiscard]] std::string folder() const;

  /// `[key]`, which is empty if it is missing.
  [[nodiscard]] Section Child(std::string_view key) const;
  /// Each `[[key]]`.
  [[nodiscard]] std::vector<Section> Children(std::string_view key) const;

  [[nodiscard]] std::string Require(std::string_view key) const;
  void Read(std::string_view key, std::string& text) const;
  void Read(std::string_view key, std::vector<std::string>& texts) const;
  void Read(std::string_view key, bool& flag) const;
  void Read(std::string_view key, std::chrono::microseconds& time) const;
  void Read(std::string_view key, int& number, int least, int most) const;
  void ReadCount(std::string_view key, int64_t& count) const;
  void ReadSize(std::string_view key, int64_t& bytes) const;
  /// A relative one starts at the file's folder.
  void ReadPath(std::string_view key, std::string& path) const;
  [[nodiscard]] std::optional<std::chrono::sys_seconds> Moment(std::string_view key) const;

  /// The variable that one key names, or the line in the file that the other does.
  [[nodiscard]] std::optional<std::string> Secret(std::string_view env_key,
                                                  std::string_view file_key) const;

  /// Calls `parse` with the key's text, if there is any, as in Blame().
  void Parse(std::string_view key, const std::function<void(const std::string&)>& parse) const;
  /// Gives the key's line to any Error that `work` throws.
  void Blame(std::string_view key, const std::function<void()>& work) const;
  /// With the section's own line if it lacks the key.
  [[noreturn]] void Fail(std::string_view key, const std::string& message,
                         const std::string& hint = {}) const;

 private:
  struct Node;  // Keeps the TOML library to one source.

  explicit Section(std::shared_ptr<const Node> node) : node_(std::move(node)) {}

  std::shared_ptr<const Node> node_;
};

}  // namespace caravan::service
