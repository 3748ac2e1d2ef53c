#pragma once

// The schemas that Kafka Connect's JSON converter puts in each message.

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "replicate/kafka/json.h"

namespace caravan::replicate {

/// The parameter in which Caravan's own messages give a field's PostgreSQL type.
inline constexpr std::string_view kTypeParameter = "caravan.type";

/// How a field spells its values.
struct Encoding {
  enum class Kind : std::uint8_t {
    kPlain,
    kBytes,            // In base64.
    kDecimal,          // The same, as a signed big-endian integer with `scale` decimal places.
    kVariableDecimal,  // The same, with the scale in each value.
    kDays,
    kTime,       // In units of which `scale` make a second,
    kTimestamp,  // and likewise since 1970.
    kLocalIso,   // A date, time or timestamp that has no zone, and a Z all the same.
    kMicroDuration,
    kBits,  // `scale` of them, in little-endian bytes.
    kPoint,
    kUnknown,  // A structure or unit that Caravan does not know, and must not take for another.
  };

  Kind kind = Kind::kPlain;
  int64_t scale = 0;
  std::string type;       // The PostgreSQL type that holds its values.
  bool is_array = false;  // Of values with this kind and scale.
};

struct Field {
  std::string name;
  Encoding encoding;
  std::string default_json;  // Empty if it has none.
  bool is_optional = false;
};

/// The fields of a row: those of an envelope's images, or else of the whole payload.
using Layout = std::vector<Field>;

/// An object of columns, with its layout if the message has a schema.
struct Image {
  const Json* values = &kNoJson;
  std::shared_ptr<const Layout> layout;

  [[nodiscard]] bool exists() const { return values->is_object(); }
  /// `place` is where it is likely to be. Null without a schema.
  [[nodiscard]] const Field* FieldOf(std::string_view name, size_t place = 0) const;
};

/// Takes payloads out of their wrappers. A schema is most of a message, and is parsed just once.
class Layouts {
 public:
  /// The payload, or the whole value if it has no schema. Kind::kMissing if it is not JSON.
  Image Unwrap(std::string_view text, JsonParser& parser);

 private:
  std::map<std::string, std::shared_ptr<const Layout>, std::less<>> known_;
};

}  // namespace caravan::replicate
