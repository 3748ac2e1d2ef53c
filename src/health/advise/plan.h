#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "health/query/tree.h"

namespace caravan::health::advise {

using query::Tree;

/// A node of a plan. On Citus the plans of intermediate results, and of one task on a worker, are
/// below the scan that uses them.
struct Step {
  const Tree* node = nullptr;
  const Step* parent = nullptr;
  std::vector<const Step*> children;
  size_t size = 1;  // With all the steps below it.
  int depth = 0;
  double tasks = 0;  // On a Citus worker: how many run this plan.

  /// For each loop, and on Greenplum for each segment. Citus's coordinator has no real estimates.
  std::optional<double> estimate;
  double total_seconds = 0;  // Over all loops.
  double own_seconds = 0;

  const Tree& operator[](std::string_view member) const { return (*node)[member]; }
  [[nodiscard]] std::string type() const;
  [[nodiscard]] bool Is(std::string_view ending) const { return type().ends_with(ending); }
  [[nodiscard]] bool is_join() const { return Is("Join") || Is("Nested Loop"); }
  [[nodiscard]] bool is_measured() const { return !(*this)["Actual Loops"].empty(); }
  [[nodiscard]] double loops() const { return (*this)["Actual Loops"].number(); }
  /// For each loop. On Greenplum, of the segment that had most.
  [[nodiscard]] double rows() const { return (*this)["Actual Rows"].number(); }

  /// The table that it scans, as SQL names it, and not its shard. Empty if there is none.
  [[nodiscard]] std::string table() const;
  /// `Seq Scan on orders o`
  [[nodiscard]] std::string label() const;
  /// The conditions that it tests on a table's rows.
  [[nodiscard]] std::string conditions() const;
  /// It and the steps below it, parents first.
  [[nodiscard]] std::span<const Step> subtree() const { return {this, size}; }
  /// What is scanned at or below it, for people: `orders, customers`.
  [[nodiscard]] std::string sources() const;
};

/// What EXPLAIN (VERBOSE, FORMAT JSON) printed.
class Plan {
 public:
  /// Greenplum 6 estimates rows for all segments together.
  Plan(std::string_view json, bool estimates_are_totals);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  [[nodiscard]] std::span<const Step> steps() const { return steps_; }
  /// Of the whole query, if it was run.
  [[nodiscard]] std::optional<double> seconds() const;

 private:
  void Add(const Tree& node, Step* parent, double tasks, double processes);
  void ShareOutTime();

  Tree tree_;
  bool estimates_are_totals_;
  std::vector<Step> steps_;
};

/// `alias.column` in an expression of a plan.
struct Reference {
  std::string alias;  // May be empty.
  std::string column;
  bool is_compared = false;  // As it is or as text, and not inside a function.
  bool is_cast_to_text = false;
  bool is_optional = false;  // It is under an OR, a NOT or a CASE.
  bool is_not_null = false;  // IS NOT NULL follows it.
};

std::vector<Reference> References(std::string_view expression);

}  // namespace caravan::health::advise
