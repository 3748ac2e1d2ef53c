// The requests of a write.

#include <arrow/record_batch.h>

#include "core/error.h"
#include "spark/call.h"
#include "spark/fields.h"

namespace caravan {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TableName, schema, name)

namespace warehouse {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Dock, host, port, ip, session_name, relation, receipts, target,
                                   columns)
}

namespace spark {
namespace {

Mode ModeOf(const std::string& save_mode, const Options& options) {
  if (save_mode == "append") return options.load.key.empty() ? Mode::kAppend : Mode::kMerge;
  if (save_mode == "overwrite") return options.keeps_table ? Mode::kReplace : Mode::kRecreate;
  return Mode::kCreate;
}

/// Holds the first rows back until it is clear whether they are few, and so which route suits them.
class Part {
 public:
  explicit Part(Call& call) : call_(call), dock_(call.request.at("dock")) {}

  void Write(const arrow::RecordBatch& rows) {
    const Batch& batch =
        held_.emplace_back(Batch{rows.num_rows(), rows.columns(), {dock_.target.label()}});
    bytes_ += batch.bytes();
    if (bytes_ >= warehouse::Stager::kManyBytes) Flush();
  }

  warehouse::Stager& Flush() {
    if (!stager_) {
      warehouse_ = call_.options.Open(call_.job, {{"host", dock_.host},
                                                  {"port", dock_.port},
                                                  {"hostaddr", dock_.ip},
                                                  {"application_name", dock_.session_name}});
      stager_ = warehouse::Stager::Open(*warehouse_, dock_, bytes_);
    }
    for (const Batch& batch : std::exchange(held_, {})) stager_->Write(batch);
    return *stager_;
  }

 private:
  Call& call_;
  warehouse::Dock dock_;
  std::vector<Batch> held_;
  int64_t bytes_ = 0;
  std::unique_ptr<warehouse::Warehouse> warehouse_;
  std::unique_ptr<warehouse::Stager> stager_;
};

}  // namespace

void Stage(Call& call) {
  Options& options = call.options;
  Table rows = TableFor(*call.channel.ReadStream([](const auto&) {}), options.column_types);
  rows.name = options.subject.table;
  rows.comment = options.comment;
  if (rows.name.name.empty())
    throw Error(ErrorKind::kUsage, "name the table with the option dbtable");
  const std::string mode = call.request.at("mode");
  options.load.mode = ModeOf(mode, options);
  options.access.route.clear();  // It is the tasks', and no row comes here.

  const auto warehouse = options.Open(call.job);
  auto load = warehouse::SharedLoad::Open(*warehouse, rows, options.load, options.scripts,
                                          mode == "ignore");
  if (!load) return call.Reply(Json::object());
  call.Reply({{"dock", load->dock()}});

  const Json commit = call.Next();
  std::optional<warehouse::Epoch> epoch;
  if (commit.contains("epoch")) epoch = {commit.at("stream"), commit["epoch"]};
  const bool published = load->Publish(commit.at("rows"), epoch);
  load.reset();
  call.Reply({{"published", published}});
}

void Write(Call& call) {
  Part part(call);
  call.channel.ReadStream([&](const arrow::RecordBatch& rows) { part.Write(rows); });
  warehouse::Stager& stager = part.Flush();
  const Json commit = call.Next();
  call.ReplyDone(stager.Commit(commit.at("partition"), commit.at("generation")), stager.route());
}

}  // namespace spark
}  // namespace caravan
