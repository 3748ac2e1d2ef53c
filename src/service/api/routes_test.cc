#include "service/api/routes.h"

#include <gtest/gtest.h>

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "core/names.h"
#include "service/web/files.h"

namespace caravan::service::api {
namespace {

/// By `get /path`: the names of its parameters, and "(public)" if it needs no token.
using Operations = std::map<std::string, std::set<std::string>>;

Operations Documented() {
  const Json document = Json::parse(web::FindFile("openapi.json").value());
  const auto follow = [&](const Json& node) {
    if (!node.contains("$ref")) return node;
    return document.at(Json::json_pointer(node["$ref"].get<std::string>().substr(1)));
  };
  Operations operations;
  for (const auto& [path, methods] : document["paths"].items()) {
    for (const auto& [method, operation] : methods.items()) {
      auto& names = operations[std::string(method).append(" ").append(path)];
      if (operation.contains("security")) names.insert("(public)");
      for (const Json& each : operation.value("parameters", Json::array())) {
        if (follow(each)["in"] == "query") names.insert(follow(each)["name"].get<std::string>());
      }
      if (!operation.contains("requestBody")) continue;
      const Json body = follow(operation["requestBody"]["content"]["application/json"]["schema"]);
      for (const auto& item : body["properties"].items()) names.insert(item.key());
    }
  }
  return operations;
}

TEST(Routes, AreJustThoseOfTheDocument) {
  Operations served;
  for (const Route& route : Routes()) {
    auto& names = served[ToLower(route.method).append(" ").append(route.path)];
    for (const std::string_view name : route.parameters) names.emplace(name);
    if (route.access == Route::Access::kPublic) names.insert("(public)");
  }
  EXPECT_EQ(served, Documented());
}

TEST(Routes, NeedAnOperatorUnlessTheyOnlyRead) {
  for (const Route& route : Routes()) {
    EXPECT_EQ(route.access == Route::Access::kOperator, route.method != "GET") << route.path;
  }
}

}  // namespace
}  // namespace caravan::service::api
