#include "replicate/kafka/event.h"

#include <tuple>

#include "pg/calendar.h"
#include "replicate/capture.h"

namespace caravan::replicate {
namespace {

using enum Event::Kind;

bool IsHeartbeat(const Json& value) { return value.size == 1 && value["ts_ms"].exists(); }

bool IsTransactionEdge(const Json& value) {
  const std::string_view status = value["status"].text;
  return (status == "BEGIN" || status == "END") && value["id"].is_string() &&
         (value["event_count"].exists() || value["data_collections"].exists());
}

bool IsSchemaChange(const Json& value) {
  return value["source"].is_object() && (value["ddl"].exists() || value["tableChanges"].exists());
}

Event::Kind KindOf(std::string_view operation) {
  if (operation == "c") return kCreate;
  if (operation == "u") return kUpdate;
  if (operation == "r") return kRead;
  if (operation == "d") return kDelete;
  if (operation == "t") return kTruncate;
  if (operation == "m") return kNothing;  // From pg_logical_emit_message().
  throw Refusal("Debezium has no operation " + Excerpt(operation));
}

}  // namespace

std::pair<std::string_view, std::string_view> SplitTableName(std::string_view dotted) {
  const size_t dot = dotted.rfind('.');
  if (dot == std::string_view::npos) return {{}, dotted};
  const std::string_view before = dotted.substr(0, dot);
  return {before.substr(before.rfind('.') + 1), dotted.substr(dot + 1)};
}

Decoder::Decoder(std::string topic, const Dialect& dialect, Layouts& layouts)
    : topic_(std::move(topic)), dialect_(dialect), layouts_(layouts) {}

const Event& Decoder::Decode(const RawMessage& message) {
  event_ = {};
  const Image payload = message.value ? layouts_.Unwrap(*message.value, value_parser_) : Image();
  if (message.value && !payload.values->exists()) {
    throw Refusal(Excerpt(*message.value) + " is not one JSON value",
                  dialect_.is_debezium() ? "the connector needs Kafka Connect's JsonConverter"
                                         : "the handler needs format=json and mode=op");
  }
  if (dialect_.is_debezium()) {
    ReadDebezium(message, payload);
  } else if (message.value) {
    ReadGoldenGate(*payload.values);
  }
  if (event_.kind == kNothing || event_.kind == kTombstone) return event_;
  if (event_.table.empty()) throw Refusal("the message names no table");
  if (!event_.removes() && !event_.after.exists()) {
    throw Refusal("the message has no object called \"after\"",
                  dialect_.is_debezium() ? "" : "the handler needs format=json, not json_row");
  }
  return event_;
}

void Decoder::NameTable(std::string_view dotted) {
  std::tie(event_.schema, event_.table) = SplitTableName(dotted);
}

void Decoder::ReadDebezium(const RawMessage& message, const Image& payload) {
  if (message.key) {
    event_.key = layouts_.Unwrap(*message.key, key_parser_);
    event_.has_other_key = !event_.key.values->exists();
  }
  for (const auto& [name, value] : message.headers) {
    if (name == "__debezium.newkey") event_.half = Event::Half::kOldKey;
    if (name == "__debezium.oldkey") event_.half = Event::Half::kNewKey;
  }
  const Json& value = *payload.values;
  if (!value.has_value()) {
    event_.kind = kTombstone;
  } else if (value["op"].exists() && value["source"].is_object()) {
    ReadEnvelope(payload);
  } else if (!IsHeartbeat(value) && !IsTransactionEdge(value) && !IsSchemaChange(value)) {
    ReadFlat(payload);
  }
}

void Decoder::ReadEnvelope(const Image& payload) {
  const Json& value = *payload.values;
  const Json& source = value["source"];
  event_.kind = KindOf(value["op"].text);
  event_.connector = source["connector"].text;
  event_.schema = source["schema"].has_value() ? source["schema"].text : source["db"].text;
  event_.table = source["table"].text;
  event_.position = SourcePosition::OfDebezium(source);
  event_.ordinal = ParseInteger<uint64_t>(value["transaction"]["total_order"].text).value_or(0);
  event_.starts_snapshot = event_.kind == kRead && source["snapshot"].text.starts_with("first");
  event_.before = {&value["before"], payload.layout};
  event_.after = {&value["after"], payload.layout};
}

/// What ExtractNewRecordState leaves: the row, and whatever it was told to add under `__`.
void Decoder::ReadFlat(const Image& row) {
  const Json& value = *row.values;
  bool is_row = value.is_object() && !value["op_type"].exists() && !value["after"].is_object() &&
                !value["before"].is_object();
  for (const Json& part : *event_.key.values) is_row = is_row && value[part.name].exists();
  if (!is_row) {
    throw Refusal("this is neither a Debezium event nor a flattened row with its key",
                  "check --format, and that the pattern matches no other topics");
  }
  event_.is_flat = true;
  event_.kind = value["__op"].has_value() ? KindOf(value["__op"].text) : kUpdate;
  if (value["__deleted"].text == "true") event_.kind = kDelete;
  (event_.kind == kDelete ? event_.before : event_.after) = row;
  NameTable(topic_);
  for (const char* const name : {"__table", "__source_table"}) {
    if (value[name].is_string()) event_.table = value[name].text;
  }
  for (const char* const name : {"__schema", "__source_schema"}) {
    if (value[name].is_string()) event_.schema = value[name].text;
  }
}

void Decoder::ReadGoldenGate(const Json& operation) {
  const Json& code = operation["op_type"];
  if (!code.is_string()) {
    throw Refusal("this is not a GoldenGate operation, as it has no op_type",
                  "check --format, and that the handler's metaColumnsTemplate has table, op_type "
                  "and pos");
  }
  for (const auto& [property, known] : dialect_.codes) {
    if (known != code.text) continue;
    if (property == "insertOpKey") event_.kind = kCreate;
    if (property == "updateOpKey") event_.kind = kUpdate;
    if (property == "deleteOpKey") event_.kind = kDelete;
    if (property == "truncateOpKey") event_.kind = kTruncate;
  }
  if (event_.kind == kNothing) {
    throw Refusal(Excerpt(code.text) + " is no known op_type",
                  "give the handler's codes, as in --setting updateOpKey=CODE");
  }
  NameTable(operation["table"].text);
  event_.position = SourcePosition::OfDigits(operation["pos"].text);
  // It has no zone and many ties, so it only ever casts doubt on what `pos` says.
  if (const auto moment = pg::ParseMoment(operation["op_ts"].text);
      moment && moment->days > 0 && moment->days < 1'000'000) {
    event_.position.time = moment->days * pg::kMicrosPerDay + moment->clock.micros;
  }
  event_.before = {&operation["before"]};
  event_.after = {&operation["after"]};
  event_.key_names = &operation["primary_keys"];
  event_.is_compressed = true;
}

}  // namespace caravan::replicate
