#pragma once

// To add a check, write a function in a file of its own, declare it here and list it in advise.cc.

#include <stop_token>
#include <string>
#include <vector>

#include "health/advise/advise.h"
#include "health/advise/plan.h"
#include "health/advise/rewrite/rewrite.h"

namespace caravan::health::advise {

/// What a check has to go by, and what it finds.
struct Inquiry {
  const std::string& sql;
  Kind kind;
  query::Catalog& catalog;
  std::stop_token stop;
  std::span<const Step> steps;  // Empty if the server gave no plan,
  std::string refusal;          // in which case these are its words.

  std::vector<Finding> findings;
  std::vector<rewrite::Key> null_keys;  // For the rewrite to split off.

  /// The table that a step scans; null if there is none.
  [[nodiscard]] const query::Relation* TableOf(const Step& step) const {
    return step.table().empty() ? nullptr : catalog.Find(step.table());
  }
};

void CheckSubqueries(Inquiry& inquiry);
void CheckNullKeys(Inquiry& inquiry);
void CheckBroadcasts(Inquiry& inquiry);
void CheckColocation(Inquiry& inquiry);
void CheckEstimates(Inquiry& inquiry);
void CheckSpills(Inquiry& inquiry);
void CheckPartitions(Inquiry& inquiry);

/// From here on, moving rows between nodes is worth a warning.
inline constexpr double kManyRows = 100'000;

/// `1,234 rows`
std::string RowCount(double rows);
/// Greenplum's motions that send rows to a join by their key.
std::vector<const Step*> Redistributions(const Inquiry& inquiry);
/// How many rows a motion sends in all: measured, or else estimated.
double RowsSent(const Step& motion);
/// Whether Citus moves a table's rows for a join, or refuses the query because it would have to.
bool Repartitions(const Inquiry& inquiry);
/// Whether on Citus the rows that such a join matches are on different nodes.
bool CrossesNodes(const rewrite::Key& left, const rewrite::Key& right);

}  // namespace caravan::health::advise
