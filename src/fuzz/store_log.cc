// A store's log as a TextFolder, and the definitions that it points to. Files get their checksums
// here, or no mutant would be read any further.

#include <fmt/format.h>

#include "core/names.h"
#include "fuzz/target.h"
#include "fuzz/text_folder.h"
#include "store/checksum.h"
#include "store/definitions.h"
#include "store/layout.h"
#include "store/log.h"

namespace caravan::fuzz {
namespace {

void ParseLog(std::string_view input) {
  TextFolder folder(input);
  for (auto& [name, bytes] : folder.files) {
    const std::string rest = R"(","format":1,)" + bytes;
    bytes = R"({"checksum":")" + store::Checksum::Of(rest) + rest;
  }
  const store::Log log(folder, "site");
  const store::State& latest = log.state();
  for (const store::State& state : {latest, log.At(std::max(latest.floor, latest.version - 1))}) {
    for (const auto& [id, head] : state.tables) std::ignore = log.Chain(head);
    store::Choose(state, {}, {});
  }
}

void ParseDefinition(std::string_view input) {
  const auto repack = [is_table = TakeUntil(input, "\n") == "table"](std::string_view json) {
    return is_table ? store::PackTable(store::UnpackTable(json))
                    : store::PackSchema(store::UnpackSchema(json));
  };
  const std::string packed = repack(input);
  Require(repack(packed) == packed, "a definition comes back as it went");
}

std::string File(const char* folder, int version, std::string_view members) {
  return fmt::format("{}\n\"version\":{},{}}}\n\n", store::Numbered(folder, version), version,
                     members);
}

std::string Commit(int version, std::string_view members) {
  const std::string previous = version == 1 ? "" : std::to_string(version - 1);
  return File(store::kLogFolder, version,
              fmt::format(R"("id":"{}","previous":"{}",{})", version, previous, members));
}

}  // namespace

Target StoreLog() {
  const std::string changes = Commit(
      2,
      R"("entries":[{"table":"t","kind":"changes","parent":1,)"
      R"("changes":[{"mode":"keyless","key":["id"]}]}],"streams":{"s":{"position":"7","whole":false}})");
  return {
      "store_log",
      ParseLog,
      {Commit(
           1,
           R"("entries":[{"table":"t","name":{"name":"a"},"parts":[{"files":[{"rows":1,)"
           R"("path":"data/0123456789abcdef/1.parquet"}]}]},{"table":"u"}],"schemas":{"s":{}})") +
           changes +
           Commit(3, R"("rebases":[{"base":{"table":"t","version":2},"replaces":1,"links":1}],)"
                     R"("entries":[{"table":"u","kind":"dropped","parent":1}])") +
           Commit(4, R"("purged":["u"],"fenced":["x"],"time":5)"),
       File(store::kFloorFolder, 1,
            R"("commit":"1","floor":1,"tables":{"t":{"table":"t","version":1,"base":1,)"
            R"("base_in":1}},"entries":[{"table":"t","version":1}])") +
           Commit(1, R"("site":"other")") + changes}};
}

Target Definitions() {
  return {
      "definitions",
      ParseDefinition,
      {"table\n"
       R"x({"name":{"schema":"s","name":"t"},"primary_key":["id"],"columns":[{"name":"id",)x"
       R"x("type":"numeric(9,2)[]","number":1,"missing":"{}"}],"definition":{"members":[{"kind":)x"
       R"("partitioned"},{"parent":0,"rights":{"grants":[{"role":"r","grantable":true}]}}],)"
       R"("constraints":[{"kind":"check","member":1}],"distribution":{"kind":"hashed"},)"
       R"("policies":[{"member":0}],"computed":[{"type":"date"}]}})",
       "schema\n"
       R"({"name":"s","objects":[{"kind":"sequence","last_value":5,"is_called":true}]})"}};
}

}  // namespace caravan::fuzz
