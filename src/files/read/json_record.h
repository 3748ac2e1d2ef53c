#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace caravan::files {

struct JsonField {
  enum class Kind : std::uint8_t { kNull, kBool, kNumber, kString, kArray, kObject };

  std::string_view key;
  Kind kind = Kind::kNull;
  std::string_view json;  // As it stands in the line.
  std::string_view text;  // The same, but a string is without its quotes and escapes.
};

/// Reads one JSON object at a time, and checks all of it. Numbers stay digits.
class JsonRecord {
 public:
  JsonRecord();
  JsonRecord(const JsonRecord&) = delete;
  JsonRecord& operator=(const JsonRecord&) = delete;
  ~JsonRecord();

  /// Returns what is wrong with `line`, if anything. It must lie in a Chunk.
  std::optional<std::string> Parse(std::string_view line);

  /// Valid until the next Parse(), except for views into the line.
  [[nodiscard]] std::span<const JsonField> fields() const;

  /// An array from fields() as PostgreSQL's array literal. With `of_json`, elements stay JSON.
  std::string ArrayLiteral(std::string_view array, bool of_json);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace caravan::files
