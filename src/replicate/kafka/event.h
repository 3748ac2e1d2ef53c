#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "kafka/consumer.h"
#include "replicate/kafka/dialect.h"
#include "replicate/kafka/layout.h"
#include "replicate/kafka/position.h"

namespace caravan::replicate {

/// What one message says, whatever its format.
struct Event {
  enum class Kind : std::uint8_t {
    kNothing,  // A heartbeat, a transaction's edge, a change of schema.
    kRead,     // A row of a snapshot.
    kCreate,
    kUpdate,
    kDelete,
    kTruncate,
    kTombstone,
  };
  /// Debezium sends a change of key as a delete and a create, and marks both.
  enum class Half : std::uint8_t { kWhole, kOldKey, kNewKey };

  Kind kind = Kind::kNothing;
  Half half = Half::kWhole;
  std::string_view connector;  // Debezium's; empty for GoldenGate and for a flattened row.
  std::string_view schema;
  std::string_view table;  // Empty for a tombstone.
  SourcePosition position;
  uint64_t ordinal = 0;  // In its transaction, counted from 1, if the message says.
  bool is_flat = false;
  bool is_compressed = false;  // GoldenGate's: an image may leave out any column.
  bool starts_snapshot = false;
  Image before;
  Image after;
  Image key;
  bool has_other_key = false;        // One that is not JSON.
  const Json* key_names = &kNoJson;  // GoldenGate's primary_keys.

  [[nodiscard]] bool is_own() const { return connector == "caravan"; }
  [[nodiscard]] bool removes() const { return kind >= Kind::kDelete; }
};

struct RawMessage {
  kafka::Bytes key;
  kafka::Bytes value;
  std::vector<kafka::Header> headers;
};

/// Reads the messages of one partition.
class Decoder {
 public:
  Decoder(std::string topic, const Dialect& dialect, Layouts& layouts);

  /// Good until the next call. Throws if the message is of no kind that the format has.
  const Event& Decode(const RawMessage& message);

 private:
  void ReadDebezium(const RawMessage& message, const Image& payload);
  void ReadEnvelope(const Image& payload);
  void ReadFlat(const Image& row);
  void ReadGoldenGate(const Json& operation);
  void NameTable(std::string_view dotted);

  std::string topic_;
  const Dialect& dialect_;
  Layouts& layouts_;
  JsonParser key_parser_;
  JsonParser value_parser_;
  Event event_;
};

/// The last two parts of `catalog.schema.table`, or of a topic named as Debezium does.
std::pair<std::string_view, std::string_view> SplitTableName(std::string_view dotted);

}  // namespace caravan::replicate
