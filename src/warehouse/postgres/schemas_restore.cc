#include "warehouse/postgres/schemas_restore.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "warehouse/postgres/counterparts.h"
#include "warehouse/postgres/dependents.h"
#include "warehouse/postgres/fitter.h"
#include "warehouse/postgres/objects.h"
#include "warehouse/postgres/schemas_read.h"

namespace caravan::postgres {
namespace {

using Kind = Schema::Object::Kind;

bool IsEnum(const Schema::Object& type) {
  return type.sql.starts_with("CREATE TYPE " + type.name + " AS ENUM");
}
bool IsComposite(const Schema::Object& type) {
  return type.sql.starts_with("CREATE TYPE " + type.name + " AS (");
}

/// A domain's statement without its parts.
std::string_view BaseOf(const Schema::Object& domain) {
  return Trim(
      std::string_view(domain.sql)
          .substr(0, domain.sql.size() - fmt::formatted_size("{}", fmt::join(domain.parts, " "))));
}

/// Statements for each part that `from` has and `other` lacks.
std::vector<std::string> AlterDomainSql(const Schema::Object& from, const Schema::Object& other,
                                        bool adds) {
  std::vector<std::string> sql;
  for (const std::string& part : from.parts) {
    if (std::ranges::count(other.parts, part) > 0) continue;
    const bool is_constraint = part.starts_with("CONSTRAINT ");
    std::string action = (is_constraint ? "ADD " : "SET ") + part;
    if (!adds)
      action =
          "DROP " + (part.starts_with("DEFAULT ") ? "DEFAULT"
                                                  : part.substr(0, FindUnquoted(part, " CHECK ")));
    sql.push_back(fmt::format("ALTER DOMAIN {} {}", from.name, action));
  }
  return sql;
}

}  // namespace

SchemaRestorer::SchemaRestorer(Postgres& warehouse, pg::Connection& session, Steward& steward,
                               std::span<const Schema> schemas)
    : warehouse_(warehouse),
      session_(session),
      steward_(steward),
      schemas_(schemas),
      ledger_(session) {
  std::vector<std::string> names;
  for (const Schema& schema : schemas) {
    names.push_back(schema.name);
    for (const Object& object : schema.objects) ordered_.push_back(&object);
  }
  ordered_ = InOrder(std::move(ordered_));
  session.Execute("BEGIN");
  for (Schema& schema : ReadSchemas(session, warehouse.dialect(), names)) {
    for (const Object& object : schema.objects) existing_[KeyOf(object)] = object;
    target_schemas_[schema.name] = std::move(schema);
  }
  session.Execute("COMMIT");
  // A function's body may name what is still to come.
  session.Execute("SET check_function_bodies = off");
}

void SchemaRestorer::Prepare() {
  for (const Schema& schema : schemas_) RestoreSchema(schema);
  std::set<std::string_view> later;
  for (const Object* object : ordered_) {
    const auto is_later = [&](const std::string& need) { return later.contains(need); };
    if (IsView(*object) || !object->tables.empty() ||
        std::ranges::any_of(object->needs, is_later)) {
      later.insert(object->name);
    } else {
      Restore(*object);
    }
  }
}

void SchemaRestorer::Complete(const std::set<std::string>& tables) {
  is_last_pass_ = true;
  for (const Schema& schema : schemas_) {
    if (!target_schemas_.contains(schema.name)) RestoreSchema(schema);
  }
  std::set<std::string_view> lacking;
  std::vector<std::string> passed_over;
  for (const Object* object : ordered_) {
    const auto is_here = [&](const std::string& table) { return tables.contains(table); };
    const auto is_lacking = [&](const std::string& need) { return lacking.contains(need); };
    if (std::ranges::all_of(object->tables, is_here) &&
        std::ranges::none_of(object->needs, is_lacking)) {
      if (!Restore(*object)) lacking.insert(object->name);
    } else if (ledger_.Find(KeyOf(*object)) == nullptr || !existing_.contains(KeyOf(*object))) {
      lacking.insert(object->name);
      passed_over.push_back(Label(*object));
    }
  }
  if (passed_over.empty()) return;
  constexpr size_t kMostNamed = 5;
  const size_t named = std::min(passed_over.size(), kMostNamed);
  warehouse_.job().Note(fmt::format(
      "not made, for want of a table or view that was not restored under its own name: {}{}",
      fmt::join(std::span(passed_over).first(named), ", "),
      named < passed_over.size() ? fmt::format(" and {} more", passed_over.size() - named) : ""));
}

void SchemaRestorer::Fill() {
  const Ledger made(session_);
  for (const auto& [view, wanted] : unfilled_) {
    const Ledger::Entry* const recorded = made.Find(KeyOf(*view));
    if (recorded == nullptr || recorded->shape != wanted.shape) continue;
    Ledger::Entry entry = *recorded;
    entry.generation = view->generation;
    Report(*view, Try(KeyOf(*view), entry, [&] { Refresh(session_, *view); }));
  }
}

void SchemaRestorer::RestoreSchema(const Schema& schema) {
  const std::string name = QuoteName(schema.name);
  const std::string key = "schema " + name;
  const Steward::Subject subject{.keyword = "SCHEMA", .name = name};
  const auto found = target_schemas_.find(schema.name);
  const Schema* const existing = found == target_schemas_.end() ? nullptr : &found->second;
  const Ledger::Entry* const recorded = ledger_.Find(key);
  // A schema of the target's own is taken over only while nothing has been done with it.
  if (existing != nullptr && recorded == nullptr &&
      (existing->rights.grants || !existing->objects.empty() ||
       !session_
            .Query(R"(SELECT 1 FROM pg_catalog.pg_namespace n WHERE nspname = $1
             AND (NOT pg_has_role(nspowner, 'USAGE')
                  OR EXISTS (SELECT 1 FROM pg_catalog.pg_class WHERE relnamespace = n.oid)))",
                   {schema.name})
            .empty())) {
    return;
  }
  const Ledger::Entry entry{.dress = steward_.Fingerprint(session_, subject, schema.rights) +
                                     schema.comment};
  if (existing != nullptr && recorded != nullptr && *recorded == entry) return;
  const std::string failure = Try(key, entry, [&] {
    if (existing == nullptr) session_.Execute("CREATE SCHEMA " + name);
    if (schema.comment != (existing != nullptr ? existing->comment : "")) {
      session_.Execute(
          fmt::format("COMMENT ON SCHEMA {} IS {}", name, QuoteLiteral(schema.comment)));
    }
    // Rights that were not read are those that initdb gives `public`.
    const Rights initial{.grants = {{{"", "ALL"}}}};
    const Rights* had = existing != nullptr ? &existing->rights : nullptr;
    steward_.Give(session_, subject, had != nullptr && had->owner.empty() ? &initial : had,
                  schema.rights);
  });
  if (!failure.empty()) warehouse_.job().Note(fmt::format("not restored: {} ({})", key, failure));
}

bool SchemaRestorer::Restore(const Object& object) {
  const std::string key = KeyOf(object);
  Ledger::Entry entry{
      fmt::format("{};{};{}", object.sql, fmt::join(object.additions, ";"), object.tablespace),
      steward_.Fingerprint(session_, SubjectOf(object, session_.server_version()), object.rights) +
          object.comment};
  const Ledger::Entry* const recorded = ledger_.Find(key);
  const auto found = existing_.find(key);
  const bool is_in_place =
      found != existing_.end() && recorded != nullptr && recorded->shape == entry.shape;
  if (is_in_place) entry.generation = recorded->generation;
  if (object.generation != 0 && object.generation != entry.generation)
    unfilled_.emplace_back(&object, entry);
  if (found == existing_.end()) {
    return Report(object, Try(key, entry, [&] {
                    Make(session_, steward_, object);
                    Advance(nullptr, object);
                  }));
  }
  const Object existing = found->second;
  if (object.kind == Kind::kExtension) return true;
  if (recorded == nullptr) return Adopt(existing, object, entry);
  if (recorded->shape != entry.shape) return Change(existing, object, entry);
  if (*recorded == entry && existing.last_value == object.last_value &&
      existing.is_called == object.is_called) {
    return true;
  }
  Report(object, Try(key, entry, [&] {
           if (recorded->dress != entry.dress) Dress(session_, steward_, &existing, object);
           Advance(&existing, object);
         }));
  return true;
}

bool SchemaRestorer::Adopt(const Object& existing, const Object& object,
                           const Ledger::Entry& entry) {
  if (existing.sql != object.sql) {
    warehouse_.job().Note(
        fmt::format("the target has its own {}, which is left as it is", Label(existing)));
    return !IsView(object);
  }
  // A table's restore may have made a type or sequence, bare.
  const bool is_bare =
      object.kind <= Kind::kSequence && !existing.rights.grants && existing.comment.empty();
  Report(object, Try(KeyOf(object), entry, [&] {
           if (is_bare) Dress(session_, steward_, &existing, object);
           Advance(&existing, object);
         }));
  return true;
}

bool SchemaRestorer::Change(const Object& existing, const Object& object,
                            const Ledger::Entry& entry) {
  if (object.kind <= Kind::kDomain) return ChangeType(existing, object, entry);
  const std::string key = KeyOf(object);
  std::string sql = object.sql;  // A function's already replaces.
  if (object.kind == Kind::kView) sql.replace(0, sql.find(' '), "CREATE OR REPLACE");
  if (object.kind == Kind::kSequence) sql.replace(0, sql.find(' '), "ALTER");
  std::string failure = Try(key, entry, [&] {
    session_.Query(sql);
    for (const std::string& addition : object.additions) session_.Query(addition);
    Dress(session_, steward_, &existing, object);
    Advance(&existing, object);
  });
  if (failure.empty() || object.kind == Kind::kSequence) return Report(object, failure);

  std::vector<std::string> lost;
  failure = Try(key, entry, [&] {
    Dependents dependents = Dependents::OfObject(warehouse_, session_, existing);
    session_.Execute(DropSql(existing));
    Make(session_, steward_, object);
    if (object.generation != 0)
      Refresh(session_, object);  // What depends on it may be filled from it.
    lost = dependents.Restore();
  });
  if (failure.empty()) {
    for (const std::string& each : lost) existing_.erase(each);
  }
  return Report(object, failure);
}

bool SchemaRestorer::ChangeType(const Object& existing, const Object& object,
                                const Ledger::Entry& entry) {
  const std::string key = KeyOf(object);
  const std::string in_use = Try(key, entry, [&] {
    session_.Execute(DropSql(existing));
    Make(session_, steward_, object);
  });
  if (in_use.empty()) return true;

  std::vector<std::string> at_once;  // Rows may need these, and a label needs a commit.
  std::vector<std::string> sql;
  if (IsEnum(existing) && IsEnum(object)) {
    at_once = AddLabelsSql(object.name, existing.parts, object.parts);
  } else if (IsComposite(existing) && IsComposite(object) &&
             std::ranges::mismatch(existing.parts, object.parts).in1 == existing.parts.end()) {
    for (const std::string& part : std::span(object.parts).subspan(existing.parts.size())) {
      at_once.push_back(fmt::format("ALTER TYPE {} ADD ATTRIBUTE {}", object.name, part));
    }
  } else if (existing.kind == Kind::kDomain && BaseOf(existing) == BaseOf(object)) {
    at_once = AlterDomainSql(existing, object, false);
    sql = AlterDomainSql(object, existing, true);
  } else {
    Report(object, in_use);
    return true;
  }
  for (const std::string& statement : at_once) {
    if (const auto error = session_.Attempt(statement)) return Report(object, error->what());
  }
  if (!is_last_pass_) return true;  // The rows that are there need not keep a new constraint.
  sql.insert(sql.end(), object.additions.begin(), object.additions.end());
  Report(object, Try(key, entry, [&] {
           for (const std::string& statement : sql) session_.Query(statement);
           Dress(session_, steward_, &existing, object);
         }));
  return true;
}

// A sequence never goes back, since tables that were not restored may have drawn on it.
void SchemaRestorer::Advance(const Object* existing, const Object& object) {
  if (!object.last_value) return;
  if (existing != nullptr && existing->last_value) {
    const bool descends = FindUnquoted(object.sql, " INCREMENT -") != std::string::npos;
    const int64_t here = *existing->last_value;
    if (here == *object.last_value ? existing->is_called : (here < *object.last_value) == descends)
      return;
  }
  session_.Query(
      fmt::format("SELECT pg_catalog.setval($1, {}, {})", *object.last_value, object.is_called),
      {object.name});
}

std::string SchemaRestorer::Try(const std::string& key, const Ledger::Entry& entry,
                                const std::function<void()>& work) {
  std::string failure;
  try {
    ledger_.Open();
    session_.Execute("BEGIN");
    session_.ExecuteEach(warehouse_.dialect().before_ddl);
    work();
    ledger_.Record(key, entry);
    session_.Execute("COMMIT");
    return "";
  } catch (const pg::ServerError& error) {
    if (IsPassing(error)) throw;
    failure = error.what();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kFailed) throw;
    failure = error.what();
  }
  session_.Execute("ROLLBACK");
  return failure.substr(0, failure.find('\n'));
}

bool SchemaRestorer::Report(const Object& object, const std::string& failure) {
  // The last pass tries again, but for want of a type it may never come.
  if (!failure.empty() && (is_last_pass_ || object.kind <= Kind::kDomain)) {
    warehouse_.job().Note(fmt::format("not restored: {} ({})", Label(object), failure));
  }
  return failure.empty();
}

}  // namespace caravan::postgres
