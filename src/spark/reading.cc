// The requests of a read.

#include <arrow/record_batch.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <cstring>

#include "core/definition.h"
#include "core/error.h"
#include "spark/call.h"
#include "spark/pushdown.h"

namespace caravan::warehouse {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Piece::Pages, count, from, to)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Piece::Read, host, port, ip, snapshot, sql, schema, name, oid,
                                   pages)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Piece, reads, key, bytes)

}  // namespace caravan::warehouse

namespace caravan::spark {
namespace {

using warehouse::Outline;
using warehouse::SharedRead;
using warehouse::Wanted;

/// More groups than this are better made by Spark, side by side, than fetched by one task.
constexpr int64_t kMostGroups = 1'000'000;

std::vector<Expression> ToExpressions(const Json& list) {
  std::vector<Expression> expressions;
  for (const Json& json : list) {
    expressions.push_back({json.at("op"), json.value("text", ""), json.value("type", ""),
                           json.value("distinct", false),
                           ToExpressions(json.contains("args") ? json["args"] : Json::array())});
  }
  return expressions;
}

Relation RelationOf(const Json& request) {
  const Json& described = request.at("relation");
  Relation relation{.is_utf8 = described.at("utf8"), .is_ansi = request.value("ansi", false)};
  for (const Json& json : described.at("columns")) {
    Column column = pg::Type(json.at("base").get<std::string>()).MakeColumn(json.at("name"));
    column.type = json.at("type");
    if (json.at("plain")) relation.plainly_collated.insert(column.name);
    relation.table.columns.push_back(std::move(column));
  }
  for (const Json& field : request.at("fields"))
    relation.Choose(field.at("name"), field.at("type"));
  return relation;
}

/// nullopt if the aggregates cannot be pushed.
std::optional<Wanted> FindWanted(const Json& request, const Relation& relation) {
  Wanted wanted;
  std::vector<std::string> conditions;
  for (const Expression& filter : ToExpressions(request.at("filters"))) {
    const auto sql = FilterSql(filter, relation);
    if (!sql) throw Error("a filter was pushed that is not exact");
    conditions.push_back(*sql);
  }
  wanted.where = fmt::to_string(fmt::join(conditions, " AND "));
  if (request.contains("limit")) wanted.limit = request["limit"];
  if (request.contains("aggregates")) {
    const bool is_exact = Aggregate(ToExpressions(request.at("groups")),
                                    ToExpressions(request["aggregates"]), relation, wanted);
    return is_exact ? std::optional(wanted) : std::nullopt;
  }
  for (const Json& name : request.at("columns")) {
    wanted.columns.push_back(relation.ColumnCalled(name));
  }
  return wanted;
}

Wanted WantedOf(const Json& request, const Relation& relation) {
  auto wanted = FindWanted(request, relation);
  if (!wanted) throw Error("an aggregate was pushed that is not exact");
  return std::move(*wanted);
}

Json FieldsOf(const std::vector<Column>& columns) {
  Json fields = Json::array();
  for (const Column& column : columns) {
    fields.push_back({{"name", column.name}, {"type", SparkType(column)}});
  }
  return fields;
}

Outline OutlineOf(const Json& plan) {
  Outline outline{.way = plan.at("way"), .pieces = plan.at("partitions")};
  for (const Json& value : plan.at("values")) {
    outline.values.push_back(value.is_null() ? std::nullopt
                                             : std::optional(value.get<std::string>()));
  }
  outline.refuses_new_values = plan.contains("key");
  if (plan.contains("bytes")) outline.bytes = plan["bytes"];
  return outline;
}

/// Each partition's one value of the column, in the order of the partitions. Null if Spark cannot
/// rely on them.
std::shared_ptr<arrow::RecordBatch> KeysOf(const Outline& outline, const Column& column,
                                           const Relation& relation, Job& job) {
  if (!IsEqualAlike(column, relation) || SparkType(column) == "binary") return nullptr;
  std::vector<pg::Cell> cells;
  cells.reserve(outline.values.size());
  for (const auto& value : outline.values) cells.push_back(value ? *value : pg::kNull);
  const pg::Parsed parsed = pg::Type(column.base_type).FromText(cells);
  if (!parsed.misfits.empty() || !parsed.invalid.empty()) return nullptr;
  return Fitter({column}, {}, job).Fit({std::ssize(cells), {parsed.array}});
}

/// A piece's rows in a file of the driver's, so that each attempt of its task gets the same.
class Spool {
 public:
  explicit Spool(const std::string& folder)
      : path_(fmt::format("{}/caravan-{}.arrows", folder, RandomId())),
        descriptor_(open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) {
    if (descriptor_ < 0)
      throw Error(fmt::format("cannot make {}: {}", path_, std::strerror(errno)));
  }
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;
  ~Spool() { unlink(path_.c_str()); }

  void Fill(SharedRead& read, size_t piece, Fitter& fitter) const {
    const StreamWriter stream(descriptor_, *fitter.schema());
    read.Relay(piece, [&](const Batch& batch) { stream.Write(*fitter.Fit(batch)); });
    stream.End();
    if (close(descriptor_) != 0)
      throw Error(fmt::format("cannot write {}: {}", path_, std::strerror(errno)));
  }

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_;
  int descriptor_;
};

}  // namespace

void Describe(Call& call) {
  const warehouse::Subject& subject = call.options.subject;
  if (subject.query.empty() && subject.table.name.empty()) {
    throw Error(ErrorKind::kUsage, "give the option dbtable or query");
  }
  const auto [table, is_utf8] = SharedRead::Describe(*call.options.Open(call.job), subject);
  Json columns = Json::array();
  for (const Column& column : table.columns) {
    const bool is_plain =
        table.definition && (!table.definition->rules.contains(column.name) ||
                             table.definition->rules.at(column.name).collation.empty());
    columns.push_back({{"name", column.name},
                       {"type", column.type},
                       {"base", column.base_type},
                       {"plain", is_plain}});
  }
  call.Reply({{"relation", {{"utf8", is_utf8}, {"columns", columns}}},
              {"fields", FieldsOf(table.columns)}});
}

void Judge(Call& call) {
  const Relation relation = RelationOf(call.request);
  Json exact = Json::array();
  for (const Expression& filter : ToExpressions(call.request.at("filters"))) {
    exact.push_back(FilterSql(filter, relation).has_value());
  }
  call.Reply({{"exact", exact}});
}

void Plan(Call& call) {
  const Relation relation = RelationOf(call.request);
  const auto wanted = FindWanted(call.request, relation);
  warehouse::Cut& cut = call.options.cut;
  // A user who has chosen partitions wants Spark to work on them.
  if (!wanted || (!wanted->groups.empty() && cut.is_given()))
    return call.Reply({{"refused", true}});
  cut.slots = call.request.at("slots");
  const Outline outline =
      SharedRead::Plan(*call.options.Open(call.job), call.options.subject, *wanted, cut);
  if (!wanted->groups.empty() && (!outline.rows || *outline.rows > kMostGroups))
    return call.Reply({{"refused", true}});

  Json plan = {{"way", outline.way}, {"partitions", outline.pieces}, {"values", Json::array()}};
  if (!wanted->totals.empty()) plan["fields"] = FieldsOf(wanted->columns);
  if (outline.rows) plan["rows"] = *outline.rows;
  if (outline.bytes) plan["bytes"] = *outline.bytes;
  for (const auto& value : outline.values) plan["values"].push_back(value ? Json(*value) : Json());
  std::shared_ptr<arrow::RecordBatch> keys;
  if (!outline.values.empty() && call.request.value("wants_keys", false)) {
    const Column& column = relation.ColumnCalled(cut.column);
    const auto place = std::ranges::find(wanted->columns, column.name, &Column::name);
    if (place != wanted->columns.end()) keys = KeysOf(outline, column, relation, call.job);
    if (keys) plan["key"] = place - wanted->columns.begin();
  }
  call.Reply(plan);
  if (!keys) return;
  call.channel.BeginStream(*keys->schema()).Write(*keys);
  call.Reply(Json::object());
}

void Hold(Call& call) {
  const Relation relation = RelationOf(call.request);
  const Wanted wanted = WantedOf(call.request, relation);
  const auto warehouse = call.options.Open(call.job);
  const auto read = SharedRead::Open(*warehouse, call.options.subject, relation.table.columns,
                                     wanted, call.options.cut, OutlineOf(call.request.at("plan")),
                                     [&] { call.Reply({{"locked", true}}); });
  Fitter fitter(wanted.columns, relation.chosen_types, call.job);
  std::map<size_t, Spool> spools;
  for (call.Reply(Json::object());;) {
    const Json next = call.Next();
    if (next.at("op") == "in_the_way") {
      call.Reply({{"in_the_way", read->IsInTheWay()}});
      continue;
    }
    const size_t partition = next.at("partition");
    const auto piece = spools.contains(partition) ? std::nullopt : read->Share(partition);
    if (piece && next["op"] == "share") {
      call.Reply({{"piece", *piece}});
      continue;
    }
    const auto [spool, is_new] =
        spools.try_emplace(partition, call.request.at("folder").get<std::string>());
    try {
      if (is_new) spool->second.Fill(*read, partition, fitter);
    } catch (const Error& error) {
      if (wanted.totals.empty() || !error.hint().empty()) throw;
      throw Error(error.kind(), error.what(), "pushDownAggregate=false leaves aggregates to Spark");
    }
    call.Reply({{"file", spool->second.path()}});
  }
}

void Read(Call& call) {
  const Relation relation = RelationOf(call.request);
  const Wanted wanted = WantedOf(call.request, relation);
  Fitter fitter(wanted.columns, relation.chosen_types, call.job);
  const StreamWriter* stream = nullptr;
  int64_t rows = 0;
  const auto route = warehouse::ReadPiece(
      [&](const warehouse::Piece::Read& read) {
        return call.options.Open(call.job,
                                 {{"host", read.host}, {"port", read.port}, {"hostaddr", read.ip}});
      },
      call.options.subject, wanted.columns, call.request.at("piece"), call.job,
      [&](const Batch& batch) {
        if (stream == nullptr) {
          call.Reply({{"stream", true}});
          stream = &call.channel.BeginStream(*fitter.schema());
        }
        stream->Write(*fitter.Fit(batch));
        rows += batch.rows;
      });
  route ? call.ReplyDone(rows, *route) : call.Reply({{"blocked", true}});
}

}  // namespace caravan::spark
