#include "service/engine/registration.h"

#include "follow/report.h"
#include "pg/url.h"
#include "service/state/jobs.h"
#include "store/targets.h"

namespace caravan::service {
namespace {

store::Registration Describe(const Books& books, const std::string& store,
                             const std::string& target, const std::string& outage) {
  store::Registration registration{
      .needs = books.db.Int("SELECT seen FROM stores WHERE name = ?1", {store}), .seen = books.now};
  follow::Report report{.error = outage};
  if (books.db.Int("SELECT paused FROM queues WHERE name = ?1", {target}) != 0)
    report.paused = "by its queue in the service";
  for (const sqlite::Row& row : books.db.Query(R"(
         SELECT lineage, name, condition, applied, error, version FROM tables JOIN positions ON table_id = id
         WHERE store = ?1 AND target = ?2 AND version > 0 AND NOT dropped)",
                                               {store, target})) {
    const int64_t applied = row.Int(3);
    report.tables.push_back(
        {row.Text(0),
         {.source = row.Text(1),
          .table = row.Text(1),
          .condition = Named<follow::Standing::Condition>(follow::kConditionNames, row.Text(2)),
          .applied = applied,
          .problem = row.Text(4)}});
    if (applied > 0 && applied < row.Int(5))
      registration.needs = std::min(registration.needs, applied);
  }
  if (!report.tables.empty()) registration.report = report.Encode();
  return registration;
}

}  // namespace

void RegisterTargets(Shared& shared, const std::string& name, const store::Store& store) {
  const auto config = shared.state.config();
  std::set<std::string> labels;
  for (const std::string& target : config->TargetsOf(name)) {
    store::Registration registration;
    const std::string outage = shared.outages.ErrorOf(target);
    shared.state.Read(
        [&](const Books& books) { registration = Describe(books, name, target, outage); });
    if (registration.report.empty()) continue;
    registration.target = *labels.insert(pg::DescribeUrl(config->places.at(target))).first;
    shared.state.Write([&](const Books& books) {
      books.db.Run("INSERT OR IGNORE INTO registered VALUES (?1, ?2)", {name, registration.target});
    });
    store::Register(store, registration);
  }
  std::vector<sqlite::Row> registered;
  shared.state.Read([&](const Books& books) {
    registered = books.db.Query("SELECT label FROM registered WHERE store = ?1", {name});
  });
  for (const sqlite::Row& row : registered) {
    const std::string label = row.Text(0);
    if (labels.contains(label)) continue;
    store::Forget(store, label);
    shared.state.Write([&](const Books& books) {
      books.db.Run("DELETE FROM registered WHERE store = ?1 AND label = ?2", {name, label});
    });
  }
}

}  // namespace caravan::service
