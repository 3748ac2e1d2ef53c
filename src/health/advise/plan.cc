#include "health/advise/plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "core/names.h"
#include "health/query/lexer.h"

namespace caravan::health::advise {
namespace {

constexpr const char* kIntermediate = "Intermediate Result";

std::string RelationName(const Step& step) {
  const std::string& name = step["Relation Name"].text;
  const size_t last = name.find_last_not_of("0123456789");
  const bool is_shard =
      step.tasks > 0 && last + 1 < name.size() && last != std::string::npos && name[last] == '_';
  return is_shard ? name.substr(0, last) : name;
}

std::string SourceName(const Step& step) {
  if (step["Function Name"] == "read_intermediate_result") return "an intermediate result";
  return RelationName(step) + step["CTE Name"].text + step["Function Name"].text;
}

bool IsWithQuery(const Step& step) { return step["Subplan Name"].text.starts_with("CTE "); }

}  // namespace

std::string Step::type() const {
  return (*this)["PlannedStmt"].empty() ? (*this)["Node Type"].text : kIntermediate;
}

std::string Step::table() const {
  const std::string name = RelationName(*this);
  return name.empty() ? "" : TableName{(*this)["Schema"].text, name}.sql();
}

std::string Step::label() const {
  const Step& step = *this;
  std::string name = type();
  if (const Tree& job = step["Distributed Query"]["Job"]; !job.empty()) {
    return fmt::format("Citus, {} task{}", job["Task Count"].text,
                       job["Task Count"] == "1" ? "" : "s");
  }
  if (step["Strategy"] == "Hashed") name = "Hash " + name;
  if (is_join() && step["Join Type"] != "Inner")
    name += " (" + ToLower(step["Join Type"].text) + ')';
  const std::string source = SourceName(step);
  name += Clause(" on {}", source);
  if (!source.empty() && step["Function Name"].empty() && step["Alias"] != source) {
    name += Clause(" {}", step["Alias"].text);
  }
  return name;
}

std::string Step::conditions() const {
  std::string all;
  for (const char* kind : {"Index Cond", "Recheck Cond", "Filter"}) {
    const std::string& condition = (*this)[kind].text;
    all += all.empty() ? condition : Clause(" AND {}", condition);
  }
  return all;
}

std::string Step::sources() const {
  constexpr size_t kMost = 3;
  std::vector<std::string> names;
  for (const Step& step : subtree()) {
    const std::string name = SourceName(step);
    if (!name.empty() && std::ranges::count(names, name) == 0) names.push_back(name);
  }
  if (names.empty()) return label();
  const size_t more = names.size() - std::min(names.size(), kMost);
  names.resize(names.size() - more);
  return fmt::format("{}{}", fmt::join(names, ", "),
                     more > 0 ? fmt::format(" and {} more", more) : "");
}

Plan::Plan(std::string_view json, bool estimates_are_totals)
    : tree_(Tree::Parse(json)), estimates_are_totals_(estimates_are_totals) {
  // Steps point at each other, so they must never move.
  size_t most = 1;
  tree_.Walk([&](const Tree& node) {
    if (node.key == "Node Type" || node.key == "PlannedStmt") ++most;
    return true;
  });
  steps_.reserve(most);
  Add(tree_.first()["Plan"], nullptr, 0, 1);
  ShareOutTime();
}

std::optional<double> Plan::seconds() const {
  const Tree& time = tree_.first()["Execution Time"];
  return time.empty() ? std::nullopt : std::optional(time.number() / 1000);
}

void Plan::Add(const Tree& node, Step* parent, double tasks, double processes) {
  if (node["Node Type"].empty() && node["PlannedStmt"].empty()) return;
  Step& step = steps_.emplace_back(Step{.node = &node, .parent = parent, .tasks = tasks});
  if (parent != nullptr) {
    parent->children.push_back(&step);
    step.depth = parent->depth + 1;
  }
  step.total_seconds = (step["Actual Total Time"].number() * step.loops() / processes +
                        step["Subplan Duration"].number()) /
                       1000;

  if (!step["Workers Launched"].empty()) processes = step["Workers Launched"].number() + 1;
  for (const Tree& child : step["Plans"].children) Add(child, &step, tasks, processes);
  Add(step["PlannedStmt"].first()["Plan"], &step, 0, 1);
  const Tree& citus = step["Distributed Query"];
  for (const Tree& result : citus["Subplans"].children) Add(result, &step, 0, 1);
  Add(citus["Job"]["Tasks"].first()["Remote Plan"].first().first()["Plan"], &step,
      citus["Job"]["Task Count"].number(), 1);
  step.size = steps_.data() + steps_.size() - &step;

  const bool is_made_up = !citus.empty() || step.Is(kIntermediate) ||
                          (tasks == 0 && std::ranges::any_of(step.children, [](const Step* child) {
                             return !child->estimate;
                           }));
  if (is_made_up) return;
  const double segments = estimates_are_totals_ ? std::max(step["Segments"].number(), 1.0) : 1;
  step.estimate = step["Plan Rows"].number() / (step.Is("Gather Motion") ? 1 : segments);
}

void Plan::ShareOutTime() {
  // A WITH query runs inside whichever scans of it first ask for its rows.
  std::map<std::string, double> unclaimed;
  for (const Step& step : steps_) {
    if (IsWithQuery(step)) unclaimed[step["Subplan Name"].text.substr(4)] += step.total_seconds;
  }
  // Citus does not time the coordinator's part of an intermediate result.
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    double below = 0;
    for (const Step* child : step->children) {
      if (!IsWithQuery(*child) && !child->Is(kIntermediate)) below += child->total_seconds;
    }
    if (step->total_seconds == 0) step->total_seconds = below;
    step->own_seconds = std::max(step->total_seconds - below, 0.0);
  }
  for (Step& step : steps_) {
    if (!step.Is("CTE Scan")) continue;
    double& left = unclaimed[step["CTE Name"].text];
    const double claimed = std::min(left, step.own_seconds);
    left -= claimed;
    step.own_seconds -= claimed;
  }
}

std::vector<Reference> References(std::string_view expression) {
  using query::Token;
  const std::vector<Token> tokens = query::Tokenize(expression);
  const auto at = [&](size_t i) { return i < tokens.size() ? tokens[i] : Token(); };
  const auto compares = [](const Token& token) {
    return token.IsAnyOf({"=", "<", ">", "<=", ">="});
  };
  std::vector<Reference> references;
  std::vector<size_t> opened = {0};  // For each open parenthesis, the first reference inside it.
  size_t optional_from = SIZE_MAX;   // The depth of the outermost one that has an OR.
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i].Is("(")) opened.push_back(references.size());
    if (tokens[i].Is(")") && opened.size() > 1) opened.pop_back();
    if (opened.size() < optional_from) optional_from = SIZE_MAX;
    if (tokens[i].IsAnyOf({"or", "not", "case"}) && !at(i - 1).Is("is") &&
        optional_from == SIZE_MAX) {
      optional_from = opened.size();
      for (Reference& earlier : std::span(references).subspan(opened.back()))
        earlier.is_optional = true;
    }
    if (!tokens[i].is_name() || at(i + 1).IsAnyOf({".", "("}) || at(i - 1).Is("::")) continue;
    const bool is_qualified = at(i - 1).Is(".");
    size_t before = is_qualified ? i - 3 : i - 1;
    size_t after = i + 1;
    const bool is_cast = at(before).Is("(") && at(after).Is(")") && at(after + 1).Is("::") &&
                         at(after + 2).Is("text");
    if (is_cast) {
      --before;
      after += 3;
    }
    const bool is_compared =
        (at(before).Is("(") && compares(at(after))) || (compares(at(before)) && at(after).Is(")"));
    references.push_back(
        {.alias = is_qualified ? NameOf(at(i - 2)) : "",
         .column = NameOf(tokens[i]),
         .is_compared = is_compared,
         .is_cast_to_text = is_cast,
         .is_optional = optional_from != SIZE_MAX,
         .is_not_null = at(after).Is("is") && at(after + 1).Is("not") && at(after + 2).Is("null")});
  }
  return references;
}

}  // namespace caravan::health::advise
