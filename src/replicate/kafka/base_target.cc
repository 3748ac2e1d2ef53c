#include "replicate/kafka/base_target.h"

#include <map>
#include <set>

namespace caravan::replicate {
namespace {

using follow::Standing;

/// That of the snapshot which was read from the base, whatever rebases came since; 0 if expired.
store::Version FindCopy(const store::Store& store, const store::Head& head) {
  for (store::Version version = head.version; version >= store.state().floor;) {
    const auto entry = store.FindEntry(head.table, version);
    if (!entry) break;
    if (entry->kind == store::Entry::Kind::kSnapshot) return version;
    version = entry->parent;
  }
  return 0;
}

class BaseTarget final : public follow::Target {
 public:
  BaseTarget(std::string url, follow::DatabaseOptions options, Job& job)
      : url_(std::move(url)),
        options_(std::move(options)),
        job_(job),
        database_(follow::OpenDatabase(url_, options_, job)) {}

  [[nodiscard]] std::string label() const override { return database_->label(); }

  bool LeaveAlone(const std::set<std::string>& tables) override {
    return database_->LeaveAlone(tables);
  }

  std::vector<Standing> CatchUp(const store::Store& store, const store::State& state) override {
    std::vector<Standing> standings = database_->CatchUp(store, state);
    std::map<store::Version, std::vector<std::string>> unmarked;
    for (const Standing& standing : standings) {
      if (standing.condition != Standing::Condition::kHeld || standing.applied != 0 ||
          differing_.contains(standing.source)) {
        continue;
      }
      const store::Head* const head = state.Find(TableName::Parse(standing.source));
      const store::Version copy = head != nullptr ? FindCopy(store, *head) : 0;
      if (copy != 0) unmarked[copy].push_back(head->name.sql());
    }
    if (unmarked.empty()) return standings;
    for (const auto& [copy, tables] : unmarked) Adopt(store, copy, tables);
    database_->Aim(options_, false);
    return database_->CatchUp(store, state);
  }

 private:
  void Adopt(const store::Store& store, store::Version copy,
             const std::vector<std::string>& tables) {
    follow::DatabaseOptions options = options_;
    options.choice = {tables};
    options.adopt = true;
    for (const Standing& standing :
         follow::OpenDatabase(url_, options, job_)->CatchUp(store, store.StateAt(copy))) {
      if (standing.is_stuck()) job_.Log(standing.table + ": " + standing.problem);
      if (standing.condition == Standing::Condition::kHeld) differing_.insert(standing.source);
    }
  }

  std::string url_;
  follow::DatabaseOptions options_;
  Job& job_;
  std::unique_ptr<follow::DatabaseTarget> database_;
  std::set<std::string> differing_;  // Comparing them again would only cost time.
};

}  // namespace

std::unique_ptr<follow::Target> OpenBaseAsTarget(const std::string& url,
                                                 follow::DatabaseOptions options, Job& job) {
  options.repair = true;  // Altering the base is how the user gives a column another type.
  return std::make_unique<BaseTarget>(url, std::move(options), job);
}

}  // namespace caravan::replicate
