// An archive's Delta log as a TextFolder, with all that the archive keeps in it.

#include <arrow/type.h>

#include "archive/intake/layout.h"
#include "archive/ledger.h"
#include "archive/properties.h"
#include "delta/action_json.h"
#include "delta/log.h"
#include "delta/schema.h"
#include "delta/statistics.h"
#include "fuzz/target.h"
#include "fuzz/text_folder.h"

namespace caravan::fuzz {
namespace {

namespace intake = archive::intake;

void Parse(std::string_view input) {
  TextFolder folder(input);
  const delta::Log log(folder);
  const delta::State& state = log.state();
  for (const auto& [path, file] : state.files) {
    archive::Facts::Of(file);
    delta::DecodeBounds(file.stats);
  }
  archive::ReadPositions(state);
  archive::ReadSteps(log.Read(state.version).value_or(delta::Commit()));
  std::ignore = std::tuple(state.checkpoint_interval(), state.log_retention());
  if (state.metadata.schema.empty()) return;
  archive::ReadSettings(state.metadata.configuration);
  const intake::Layout layout(delta::DecodeSchema(state.metadata.schema));
}

delta::Commit Creation() {
  arrow::FieldVector columns = intake::OwnColumns();
  columns.push_back(
      intake::MakeColumn({"a", "b"}, intake::Form::kDecimal, arrow::decimal128(9, 2)));
  delta::Metadata metadata{.schema = delta::EncodeSchema(columns),
                           .configuration = {{delta::kLogRetention, "interval 1 week 2 days"}}};
  archive::WriteSettings({.topic = "t", .filter = {"--match a=1"}}, metadata.configuration);
  return {.protocol = delta::Protocol(), .metadata = metadata};
}

}  // namespace

Target DeltaLog() {
  const std::string first = "_delta_log/00000000000000000000.json\n";
  delta::Add file{.path = "a.parquet", .stats = R"({"minValues":{"a":1},"maxValues":{"a":"z"}})"};
  const Time time = delta::FromMillis(1'700'000'000'000);
  archive::Facts{.tally = {2, 5}, .waiting_since = time, .newest = time}.WriteTo(file);
  return {
      "delta_log",
      Parse,
      {first + delta::EncodeCommit(Creation()),
       first + delta::EncodeCommit({.adds = {file}}) + "\n_delta_log/00000000000000000001.json\n" +
           delta::EncodeCommit({.parameters = {{"offsets", "0:3-9 "}},
                                .txns = {{"caravan.partition.0.next", 9, 1},
                                         {"caravan.partition.0.behind", 2},
                                         {"caravan.partition.0.gap.3", 7}},
                                .removes = {{.path = "b.parquet"}}}) +
           "\n_delta_log/_last_checkpoint\n{\"version\":1}"}};
}

}  // namespace caravan::fuzz
