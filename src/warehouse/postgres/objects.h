#pragma once

// Making the objects of a schema at a target.

#include <span>
#include <string>
#include <vector>

#include "core/schema.h"
#include "warehouse/postgres/rights.h"

namespace caravan::postgres {

/// `MATERIALIZED VIEW`
std::string Keyword(Schema::Object::Kind kind);
/// `view sales.totals`
std::string Label(const Schema::Object& object);
/// The same for objects whose names would collide, as a view's and a materialized view's do.
std::string KeyOf(const Schema::Object& object);
bool IsView(const Schema::Object& object);
std::string DropSql(const Schema::Object& object);
Steward::Subject SubjectOf(const Schema::Object& object, int version);

/// Each after those that it needs, and otherwise by kind. A circle is cut somewhere.
std::vector<const Schema::Object*> InOrder(std::vector<const Schema::Object*> objects);

/// Makes it with its additions, comment, owner and grants. Call it inside a transaction.
void Make(pg::Connection& session, Steward& steward, const Schema::Object& object);
/// Just the comment, owner and grants. `existing` is null if it has just been made.
void Dress(pg::Connection& session, Steward& steward, const Schema::Object* existing,
           const Schema::Object& object);
/// Fills a materialized view. Call it inside a transaction.
void Refresh(pg::Connection& session, const Schema::Object& view);

/// The statements that give an enum the `wanted` labels that it lacks, each in its place.
std::vector<std::string> AddLabelsSql(const std::string& type, std::span<const std::string> has,
                                      std::span<const std::string> wanted);

}  // namespace caravan::postgres
