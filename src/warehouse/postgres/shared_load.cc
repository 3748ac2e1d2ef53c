#include "warehouse/shared_load.h"

#include <fmt/format.h>

#include <algorithm>

#include "pg/script.h"
#include "warehouse/postgres/delegate.h"
#include "warehouse/postgres/destination.h"
#include "warehouse/postgres/epochs.h"
#include "warehouse/postgres/sharing.h"

namespace caravan::postgres {
namespace {

constexpr auto kNone = std::string::npos;

/// Abandons the publishing transaction.
class EpochIsIn : public std::exception {};

bool StartsWithAny(const std::vector<pg::Word>& words,
                   std::initializer_list<std::string_view> firsts) {
  return !words.empty() && std::ranges::count(firsts, words[0].text) > 0;
}

void RefuseTransactionControl(const std::string& sql, std::string_view when) {
  for (const std::string& statement : pg::SplitScript(sql)) {
    const std::vector<pg::Word> words = pg::OuterWords(statement);
    if (StartsWithAny(words, {"begin", "start", "commit", "end", "abort"}) ||
        (StartsWithAny(words, {"rollback"}) && pg::FindOuterWords(statement, "to") == kNone) ||
        (StartsWithAny(words, {"prepare"}) && words.size() > 1 && words[1].text == "transaction")) {
      throw Error(ErrorKind::kUsage,
                  fmt::format("the SQL to run {} the write has {}", when, Excerpt(statement)),
                  "leave that out: it all runs in the transaction that publishes the rows");
    }
  }
}

/// The script up to its last statement that may make, change or drop a table.
std::string UpToLastDdl(const std::string& sql) {
  std::string so_far;
  std::string wanted;
  for (const std::string& statement : pg::SplitScript(sql)) {
    so_far += statement + "\n;";
    if (StartsWithAny(pg::OuterWords(statement), {"create", "alter", "drop", "do", "call"})) {
      wanted = so_far;
    }
  }
  return wanted;
}

void Run(pg::Connection& session, const Dialect& dialect, const std::string& sql) {
  if (Trim(sql).empty()) return;
  session.ExecuteEach(dialect.takes_scripts ? std::vector{sql} : pg::SplitScript(sql));
}

/// Stands for the rows that the stagers have brought.
class StagedElsewhere final : public Sink {
 public:
  explicit StagedElsewhere(const int64_t& rows) : rows_(rows) {}

  [[nodiscard]] std::string label() const override { return {}; }
  std::unique_ptr<Writer> OpenWriter() override { throw Error("only a Stager can write here"); }
  Staged Finish() override { return {.rows = rows_}; }

 private:
  const int64_t& rows_;
};

class DelegatedLoad final : public warehouse::SharedLoad, Delegate {
 public:
  DelegatedLoad(Postgres& warehouse, warehouse::LoadScripts scripts)
      : warehouse_(warehouse), scripts_(std::move(scripts)) {}

  ~DelegatedLoad() override {
    try {
      if (!is_open_) return;
      pg::Connection session(warehouse_.address(), {});
      Close(session);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the next run will do it.
    }
  }

  void Start(const Table& rows, const warehouse::LoadOptions& options) {
    RefuseTransactionControl(scripts_.before, "before");
    RefuseTransactionControl(scripts_.after, "after");
    if (pg::FindOuterWords(scripts_.create_clause, "distributed") != kNone &&
        (options.reference || !options.distributed_by.empty())) {
      throw Error(ErrorKind::kUsage, "the table's distribution is given twice");
    }
    destination_ = OpenDestination(warehouse_, options, this);
    sink_ = destination_->OpenSink(rows);
    sink_->Start();
  }

  [[nodiscard]] const warehouse::Dock& dock() const override { return dock_; }

  bool Publish(int64_t rows, const std::optional<warehouse::Epoch>& epoch) override {
    pg::Connection session = warehouse_.Connect();
    Close(session);
    // The lock waits out a move of a shard, which could have left rows behind.
    session.Execute("BEGIN");
    session.Execute("LOCK TABLE " + dock_.relation.sql());
    rows_ = session.Query("SELECT count(*) FROM " + dock_.relation.sql())[0].Int(0);
    session.Execute("COMMIT");
    if (rows_ != rows) {
      throw Error(fmt::format("{} rows were sent for {}, but {} are staged", rows,
                              dock_.target.label(), rows_),
                  "run it again");
    }
    epoch_ = epoch;
    if (epoch_) InstallEpochs(session);
    sink_->Finish();
    try {
      destination_->Publish();
    } catch (const EpochIsIn&) {
      return false;
    }
    return true;
  }

 private:
  std::optional<Table> Describe(pg::Connection& session, const TableName& name) override {
    const std::string ddl = UpToLastDdl(scripts_.before);
    if (ddl.empty()) return warehouse_.Describe(session, name, Detail::kTarget);
    // Only a trial tells what such a script makes of the target.
    session.Execute("BEGIN");
    RunWithin(session, ddl, "before");
    auto table = warehouse_.Describe(session, name, Detail::kTarget);
    session.Execute("ROLLBACK");
    return table;
  }

  [[nodiscard]] std::string CreateClause(const std::string& distribution) const override {
    std::string clause = scripts_.create_clause + '\n';
    if (pg::FindOuterWords(clause, "distributed") != kNone) return clause;
    // Greenplum wants it after the storage options, and before the partitions.
    const size_t partitions =
        std::min(pg::FindOuterWords(clause, "partition", "by"), clause.size());
    return clause.insert(partitions, distribution + ' ');
  }

  std::unique_ptr<Sink> OpenLoader(const TableName& relation, const TableName& target,
                                   const std::vector<Column>& columns,
                                   HiddenNames& names) override {
    const pg::Address& server = warehouse_.address();
    dock_ = {server.host, server.port,
             server.ip,   "caravan " + relation.name,
             relation,    names.Hide({relation.schema, ""}),
             target};
    for (const Column& column : columns) {
      dock_.columns.push_back(column.generated ? "" : column.name);
    }
    warehouse_.Connect().Execute(
        fmt::format("CREATE UNLOGGED TABLE {} (part int, generation int, staged bigint) {}",
                    dock_.receipts.sql(), Sharing::Of(warehouse_).AnywhereClause()));
    is_open_ = true;
    return std::make_unique<StagedElsewhere>(rows_);
  }

  void BeforePublishing(pg::Connection& session) override {
    if (epoch_ && !ClaimEpoch(session, *epoch_, dock_.target)) throw EpochIsIn();
    RunWithin(session, scripts_.before, "before");
  }

  void AfterPublishing(pg::Connection& session) override {
    RunWithin(session, scripts_.after, "after");
    if (epoch_) RecordEpoch(session, *epoch_, dock_.target);
  }

  void RunWithin(pg::Connection& session, const std::string& sql, std::string_view when) const {
    try {
      Run(session, warehouse_.dialect(), sql);
    } catch (const pg::ServerError& error) {
      throw Error(fmt::format("the SQL to run {} the write failed: {}", when, error.what()),
                  error.hint());
    }
  }

  /// Every stager holds a lock on the receipts, so once they are dropped none is left or can start.
  /// One that has lost its race may hang for ever, and is not waited for.
  void Close(pg::Connection& session) {
    constexpr int kMostTries = 60;
    for (int tries = 1;; ++tries) {
      Sharing::Of(warehouse_)
          .AskEverywhere(session,
                         fmt::format("SELECT count(pg_terminate_backend(pid)) FROM "
                                     "pg_catalog.pg_stat_activity WHERE application_name = {}",
                                     QuoteLiteral(dock_.session_name)));
      const auto error = session.Attempt([&] {
        session.ExecuteEach(
            {"SET LOCAL lock_timeout = 1000", "DROP TABLE " + dock_.receipts.sql()});
      });
      if (!error) break;
      if (error->state() != "55P03" || tries == kMostTries) throw pg::ServerError(*error);
    }
    is_open_ = false;
  }

  Postgres& warehouse_;
  warehouse::LoadScripts scripts_;
  warehouse::Dock dock_;
  bool is_open_ = false;  // To stagers.
  int64_t rows_ = 0;
  std::optional<warehouse::Epoch> epoch_;
  std::unique_ptr<Destination> destination_;
  std::unique_ptr<Sink> sink_;
};

}  // namespace
}  // namespace caravan::postgres

namespace caravan::warehouse {

std::unique_ptr<SharedLoad> SharedLoad::Open(Warehouse& warehouse, const Table& rows,
                                             const LoadOptions& options, const LoadScripts& scripts,
                                             bool only_if_new) {
  if (only_if_new && warehouse.Describe(rows.name)) return nullptr;
  auto load = std::make_unique<postgres::DelegatedLoad>(
      dynamic_cast<postgres::Postgres&>(warehouse), scripts);
  load->Start(rows, options);
  return load;
}

void RunScript(Warehouse& warehouse, const std::string& sql) {
  auto& server = dynamic_cast<postgres::Postgres&>(warehouse);
  pg::Connection session = server.Connect();
  postgres::Run(session, server.dialect(), sql);
  if (session.is_in_transaction()) {
    throw Error("the SQL left its transaction open, so that was rolled back", "end it with COMMIT");
  }
}

}  // namespace caravan::warehouse
