#include "delta/action_json.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/names.h"
#include "delta/state.h"

namespace caravan::delta {
namespace {

using nlohmann::json;

template <typename T>
T As(const json& value) {
  // The library would cut it to an integer.
  if (value.is_number_float()) throw Damage(value.dump() + " is not an integer");
  return value.get<T>();
}

/// Other writers give null for what they leave out.
template <typename T>
T Optional(const json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? T() : As<T>(*found);
}

Strings StringsOf(const json& object, const char* key) {
  Strings strings;
  const auto found = object.find(key);
  if (found == object.end()) return strings;
  for (const auto& [name, value] : found->items()) {
    if (value.is_string()) strings[name] = value;
  }
  return strings;
}

}  // namespace

json ToJson(const Protocol& protocol) {
  return {
      {"protocol", {{"minReaderVersion", protocol.reader}, {"minWriterVersion", protocol.writer}}}};
}

json ToJson(const Metadata& metadata) {
  json members = {{"id", metadata.id},
                  {"format", {{"provider", "parquet"}, {"options", json::object()}}},
                  {"schemaString", metadata.schema},
                  {"partitionColumns", metadata.partition_columns},
                  {"configuration", metadata.configuration},
                  {"createdTime", metadata.created}};
  if (!metadata.name.empty()) members["name"] = metadata.name;
  if (!metadata.description.empty()) members["description"] = metadata.description;
  return {{"metaData", std::move(members)}};
}

json ToJson(const Txn& txn) {
  return {{"txn", {{"appId", txn.app}, {"version", txn.version}, {"lastUpdated", txn.updated}}}};
}

json ToJson(const Remove& remove) {
  return {{"remove",
           {{"path", remove.path},
            {"deletionTimestamp", remove.deleted},
            {"dataChange", remove.data_change},
            {"extendedFileMetadata", true},
            {"partitionValues", remove.partition_values},
            {"size", remove.size}}}};
}

json ToJson(const Add& add) {
  json members = {{"path", add.path},
                  {"partitionValues", add.partition_values},
                  {"size", add.size},
                  {"modificationTime", add.modified},
                  {"dataChange", add.data_change},
                  {"tags", add.tags}};
  if (!add.stats.empty()) members["stats"] = add.stats;
  return {{"add", std::move(members)}};
}

void AddAction(const json& action, Commit& commit) {
  for (const auto& [kind, it] : action.get_ref<const json::object_t&>()) {
    if (it.is_null()) continue;
    if (kind == "add") {
      commit.adds.push_back({it.at("path"), StringsOf(it, "partitionValues"),
                             As<int64_t>(it.at("size")), Optional<int64_t>(it, "modificationTime"),
                             Optional<bool>(it, "dataChange"), Optional<std::string>(it, "stats"),
                             StringsOf(it, "tags")});
    } else if (kind == "remove") {
      commit.removes.push_back(
          {it.at("path"), StringsOf(it, "partitionValues"), Optional<int64_t>(it, "size"),
           Optional<int64_t>(it, "deletionTimestamp"), Optional<bool>(it, "dataChange")});
    } else if (kind == "txn") {
      commit.txns.push_back(
          {it.at("appId"), As<int64_t>(it.at("version")), Optional<int64_t>(it, "lastUpdated")});
    } else if (kind == "protocol") {
      commit.protocol =
          Protocol{As<int>(it.at("minReaderVersion")), As<int>(it.at("minWriterVersion"))};
    } else if (kind == "metaData") {
      commit.metadata = Metadata{it.at("id"),
                                 it.at("schemaString"),
                                 it.at("partitionColumns"),
                                 StringsOf(it, "configuration"),
                                 Optional<int64_t>(it, "createdTime"),
                                 Optional<std::string>(it, "name"),
                                 Optional<std::string>(it, "description")};
    } else if (kind == "commitInfo") {
      // A writer may put any JSON here.
      Strings texts = StringsOf(action, "commitInfo");
      const auto time = it.find("timestamp");
      commit.id = texts["txnId"];
      commit.time = time != it.end() && time->is_number_integer() ? time->get<int64_t>() : 0;
      commit.operation = texts["operation"];
      commit.parameters = StringsOf(it, "operationParameters");
    }
  }
}

std::string EncodeCommit(const Commit& commit) {
  std::string lines;
  const auto line = [&](const json& action) { lines.append(action.dump()).push_back('\n'); };
  line({{"commitInfo",
         {{"timestamp", commit.time},
          {"txnId", commit.id},
          {"engineInfo", "Caravan"},
          {"operation", commit.operation},
          {"operationParameters", commit.parameters}}}});
  if (commit.protocol) line(ToJson(*commit.protocol));
  if (commit.metadata) line(ToJson(*commit.metadata));
  for (const Txn& txn : commit.txns) line(ToJson(txn));
  for (const Remove& remove : commit.removes) line(ToJson(remove));
  for (const Add& add : commit.adds) line(ToJson(add));
  return lines;
}

Commit DecodeCommit(std::string_view bytes, const std::string& place) {
  if (Trim(bytes).empty()) throw Damage(place + " is damaged: it is empty");
  Commit commit;
  try {
    while (!bytes.empty()) {
      const std::string_view line = TakeUntil(bytes, "\n");
      if (!Trim(line).empty()) AddAction(json::parse(line), commit);
    }
  } catch (const std::exception& error) {
    throw Damage(fmt::format("{} is damaged: {}", place, error.what()));
  }
  return commit;
}

}  // namespace caravan::delta
