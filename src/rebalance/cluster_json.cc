#include "rebalance/cluster_json.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <span>
#include <unordered_set>

#include "core/error.h"

namespace caravan::rebalance {
namespace {

using Json = nlohmann::ordered_json;
using Keys = std::initializer_list<std::string_view>;

constexpr double kMostBytes = 1e18;  // Of all shards together.
constexpr size_t kMostNodes = 10'000;
constexpr const char* kShape =
    R"(it should be like {"nodes": [{"name": "w1"}], )"
    R"("shards": [{"id": 1, "node": "w1", "group": 1, "bytes": 8192}]}, or come from --export)";

/// One object of the file. A key whose value is null counts as left out.
class Entry {
 public:
  Entry(const nlohmann::json& value, std::string_view list, size_t place, Keys known, Job& job)
      : value_(value), list_(list), place_(place) {
    if (!value.is_object()) throw Error(fmt::format("{} is not an object", label()), kShape);
    for (const auto& item : value.items()) {
      if (std::ranges::find(known, item.key()) != known.end()) continue;
      if (job.notes().size() >= 10) break;
      job.Note(fmt::format("the key {} was ignored; those of {} are {}", Excerpt(item.key()),
                           list.empty() ? "the file" : list,
                           fmt::join(known.begin(), known.end(), ", ")));
    }
  }

  [[nodiscard]] bool Has(const char* key) const {
    const auto found = value_.find(key);
    return found != value_.end() && !found->is_null();
  }

  [[nodiscard]] const nlohmann::json& List(const char* key) const {
    if (!Get(key).is_array()) Refuse(key, "a list");
    return Get(key);
  }

  [[nodiscard]] std::string Name(const char* key) const { return NameIn(key, Get(key)); }

  [[nodiscard]] std::string NameIn(const char* key, const nlohmann::json& value) const {
    if (value.is_number_integer()) return value.dump();
    // Data frames write 7 as 7.0.
    if (const double number = value.is_number() ? value.get<double>() : 0.5;
        number == std::floor(number) && std::abs(number) < 0x1p53) {
      return std::to_string(std::llround(number));
    }
    if (!value.is_string() || value.get_ref<const std::string&>().empty())
      Refuse(key, "a name or a whole number");
    return value.get<std::string>();
  }

  [[nodiscard]] double Number(const char* key, double least, double most) const {
    const double number = Get(key).is_number() ? Get(key).get<double>() : std::nan("");
    if (!(number >= least && number <= most))
      Refuse(key, fmt::format("a number from {:g} to {:g}", least, most));
    return number;
  }

  [[nodiscard]] int Whole(const char* key, int least, int most) const {
    const double number = Number(key, least, most);
    if (number != std::floor(number)) Refuse(key, "a whole number");
    return static_cast<int>(number);
  }

  [[nodiscard]] bool Flag(const char* key) const {
    if (Has(key) && !Get(key).is_boolean()) Refuse(key, "true or false");
    return Has(key) && Get(key).get<bool>();
  }

  /// One of two letters, as Greenplum's catalog has them.
  [[nodiscard]] bool Letter(const char* key, const char* yes, const char* no,
                            bool otherwise) const {
    if (Has(key) && Get(key) != yes && Get(key) != no)
      Refuse(key, fmt::format(R"("{}" or "{}")", yes, no));
    return Has(key) ? Get(key) == yes : otherwise;
  }

  [[nodiscard]] const nlohmann::json& Get(const char* key) const {
    if (!Has(key))
      throw Error(fmt::format(R"({} has no "{}")", label(), key), list_.empty() ? kShape : "");
    return value_[key];
  }

  [[noreturn]] void Refuse(const char* key, std::string_view wanted) const {
    const nlohmann::json& value = Get(key);
    const std::string found = value.is_structured() ? fmt::format("an {}", value.type_name())
                              : value.is_string()   ? Excerpt(value.get_ref<const std::string&>())
                                                    : value.dump();
    throw Error(fmt::format(R"("{}" of {} must be {}, not {})", key, label(), wanted, found));
  }

  [[nodiscard]] std::string label() const {
    return list_.empty() ? "the file" : fmt::format("{}[{}]", list_, place_);
  }

 private:
  const nlohmann::json& value_;
  std::string_view list_;
  size_t place_;
};

Node ParseNode(const Entry& entry) {
  Node node{.name = entry.Name("name"), .draining = entry.Flag("draining")};
  if (entry.Has("capacity")) node.capacity = entry.Number("capacity", 0, kMostBytes);
  if (node.capacity > 0 && node.capacity < 1e-9) entry.Refuse("capacity", "0, or at least 1e-9");
  if (entry.Has("free_bytes"))
    node.free_bytes = std::llround(entry.Number("free_bytes", -kMostBytes, kMostBytes));
  return node;
}

Shard ParseShard(const Entry& entry, const std::map<std::string, int>& nodes) {
  const auto node_in = [&](const char* key, const nlohmann::json& value) {
    const std::string name = entry.NameIn(key, value);
    if (const auto found = nodes.find(name); found != nodes.end()) return found->second;
    throw Error(fmt::format(R"("{}" of {} names {}, which is not among the nodes)", key,
                            entry.label(), Excerpt(name)));
  };
  const auto nodes_in = [&](const char* key) {
    std::set<int> found;
    for (const auto& value : entry.List(key)) found.insert(node_in(key, value));
    return std::vector(found.begin(), found.end());
  };
  Shard shard{.id = entry.Name("id"),
              .id_is_number = entry.Get("id").is_number(),
              .nodes = {node_in("node", entry.Get("node"))},
              .bytes = std::llround(entry.Number("bytes", 0, kMostBytes)),
              .pinned = entry.Flag("pinned")};
  if (entry.Has("group")) shard.group = entry.Name("group");
  if (entry.Has("cost")) shard.cost = entry.Number("cost", 0, 1e30);
  if (entry.Has("allowed")) shard.allowed = nodes_in("allowed");
  if (entry.Has("table")) shard.table = entry.Name("table");
  if (entry.Has("tenant")) shard.tenant = entry.Name("tenant");
  for (const int node : entry.Has("replicas") ? nodes_in("replicas") : std::vector<int>()) {
    if (node == shard.nodes.front())
      throw Error(fmt::format("{} has a replica on its own node", entry.label()));
    shard.nodes.push_back(node);
  }
  return shard;
}

Cluster ParseShards(const Entry& file, Job& job) {
  Cluster cluster;
  if (file.Has("threshold")) cluster.settings.threshold = file.Number("threshold", 0, 1);
  if (file.Has("improvement_threshold"))
    cluster.settings.improvement = file.Number("improvement_threshold", 0, 1);
  if (file.Has("base_cost"))
    cluster.settings.base_cost = std::llround(file.Number("base_cost", 0, kMostBaseCost));

  std::map<std::string, int> nodes;
  for (const auto& value : file.List("nodes")) {
    const Entry entry(value, "nodes", nodes.size(), {"name", "capacity", "draining", "free_bytes"},
                      job);
    const Node& node = cluster.nodes.emplace_back(ParseNode(entry));
    if (!nodes.emplace(node.name, nodes.size()).second)
      throw Error(fmt::format("two nodes are named {}", Excerpt(node.name)));
    if (nodes.size() > kMostNodes) throw Error(fmt::format("it has over {} nodes", kMostNodes));
  }
  if (nodes.empty()) throw Error("it has no nodes");

  std::unordered_set<std::string> ids;
  double bytes = 0;
  for (const auto& value : file.List("shards")) {
    const Entry entry(value, "shards", ids.size(),
                      {"id", "node", "group", "bytes", "pinned", "allowed", "replicas", "cost",
                       "table", "tenant"},
                      job);
    const Shard& shard = cluster.shards.emplace_back(ParseShard(entry, nodes));
    if (!ids.insert(shard.id).second) {
      throw Error(fmt::format("two shards have the id {}", Excerpt(shard.id)),
                  R"(list the other nodes of a replicated shard under "replicas")");
    }
    if (shard.cost.has_value() != cluster.shards.front().cost.has_value()) {
      throw Error(fmt::format(R"(only one of shards[0] and {} has a "cost")", entry.label()),
                  "give every shard a cost, or none");
    }
    bytes += static_cast<double>(shard.bytes) * static_cast<double>(shard.nodes.size());
    if (bytes > kMostBytes) throw Error("its shards have over an exabyte between them");
  }
  return cluster;
}

Configuration ParseSegments(const nlohmann::json& list, Job& job) {
  constexpr int kMostId = 32767;
  Configuration configuration;
  for (const auto& value : list) {
    const Entry entry(value, "segments", configuration.size(),
                      {"dbid", "content", "role", "preferred_role", "mode", "status", "port",
                       "hostname", "address", "datadir", "warehouseid"},
                      job);
    static_cast<void>(entry.Get("role"));
    const bool is_primary = entry.Letter("role", "p", "m", true);
    configuration.push_back(
        {.dbid = entry.Whole("dbid", 1, kMostId),
         .content = entry.Whole("content", -1, kMostId),
         .is_primary = is_primary,
         .prefers_primary = entry.Letter("preferred_role", "p", "m", is_primary),
         .is_in_sync = entry.Letter("mode", "s", "n", true),
         .is_up = entry.Letter("status", "u", "d", true),
         .port = entry.Whole("port", 1, 65535),
         .hostname = entry.Name("hostname"),
         .address = entry.Name(entry.Has("address") ? "address" : "hostname"),
         .datadir = entry.Name("datadir")});
  }
  return configuration;
}

std::string Line(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

template <typename Items, typename Format>
std::string FormatList(std::string_view key, const Items& items, const Format& format) {
  std::vector<std::string> lines;
  lines.reserve(items.size());
  for (const auto& item : items) lines.push_back("\n    " + Line(format(item)));
  return fmt::format("  \"{}\": [{}\n  ]", key, fmt::join(lines, ","));
}

std::string Format(const Cluster& cluster) {
  const auto names = [&](std::span<const int> nodes) {
    Json list = Json::array();
    for (const int node : nodes) list.push_back(cluster.nodes[node].name);
    return list;
  };
  const std::string nodes = FormatList("nodes", cluster.nodes, [](const Node& node) {
    Json json{{"name", node.name}, {"capacity", node.capacity}};
    if (node.draining) json["draining"] = true;
    if (node.free_bytes) json["free_bytes"] = *node.free_bytes;
    return json;
  });
  const std::string shards = FormatList("shards", cluster.shards, [&](const Shard& shard) {
    Json json{{"id", shard.id_is_number ? Json::parse(shard.id) : Json(shard.id)},
              {"node", cluster.nodes[shard.nodes.front()].name}};
    if (!shard.group.empty()) json["group"] = shard.group;
    json["bytes"] = shard.bytes;
    if (shard.pinned) json["pinned"] = true;
    if (shard.allowed) json["allowed"] = names(*shard.allowed);
    if (shard.nodes.size() > 1) json["replicas"] = names(std::span(shard.nodes).subspan(1));
    if (cluster.measure() != Measure::kSize) json["cost"] = cluster.CostOf(shard);
    if (!shard.table.empty()) json["table"] = shard.table;
    if (!shard.tenant.empty()) json["tenant"] = shard.tenant;
    return json;
  });
  return fmt::format(
      "{{\n  \"threshold\": {},\n  \"improvement_threshold\": {},\n  \"base_cost\": "
      "{},\n{},\n{}\n}}\n",
      cluster.settings.threshold, cluster.settings.improvement, cluster.settings.base_cost, nodes,
      shards);
}

std::string Format(const Configuration& configuration) {
  return fmt::format("{{\n{}\n}}\n",
                     FormatList("segments", configuration, [](const Segment& segment) {
                       return Json{{"dbid", segment.dbid},
                                   {"content", segment.content},
                                   {"role", segment.is_primary ? "p" : "m"},
                                   {"preferred_role", segment.prefers_primary ? "p" : "m"},
                                   {"mode", segment.is_in_sync ? "s" : "n"},
                                   {"status", segment.is_up ? "u" : "d"},
                                   {"port", segment.port},
                                   {"hostname", segment.hostname},
                                   {"address", segment.address},
                                   {"datadir", segment.datadir}};
                     }));
}

}  // namespace

AnyCluster ParseCluster(std::string_view json, Job& job) {
  nlohmann::json document;
  try {
    document = nlohmann::json::parse(json, nullptr, true, /*ignore_comments=*/true);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view cause = error.what();
    throw Error(fmt::format("it is not JSON in UTF-8: {}", cause.substr(cause.find(' ') + 1, 200)));
  }
  if (document.is_array() && !document.empty() && document.front().contains("dbid"))
    return ParseSegments(document, job);
  const Entry file(
      document, "", 0,
      {"nodes", "shards", "threshold", "improvement_threshold", "base_cost", "segments"}, job);
  if (file.Has("segments")) return ParseSegments(file.List("segments"), job);
  return ParseShards(file, job);
}

std::string FormatCluster(const AnyCluster& cluster) {
  return std::visit([](const auto& each) { return Format(each); }, cluster);
}

}  // namespace caravan::rebalance
