#include "warehouse/postgres/prerequisites.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "core/definition.h"
#include "pg/type.h"
#include "warehouse/postgres/counterparts.h"

namespace caravan::postgres {
namespace {

/// The server reads `int --` as a type name, but in a statement it would hide what follows.
bool IsFreeOfComments(std::string_view type) {
  bool quoted = false;
  return std::ranges::all_of(type, [&](unsigned char c) {
    quoted = quoted != (c == '"');
    return quoted || c >= 0x80 || std::isalnum(c) != 0 ||
           std::string_view("\"_$ .,()[]").find(static_cast<char>(c)) != std::string_view::npos;
  });
}

std::string ElementOf(const std::string& type) {
  return type.ends_with("[]") ? type.substr(0, type.size() - 2) : type;
}

}  // namespace

void Prerequisites::Plan(pg::Connection& session, Table& table) {
  NeedSchema(session, table.name.schema);
  if (faithful_ && table.definition && table.definition->root().name.schema == table.name.schema) {
    for (const Definition::Member& member : table.definition->members) {
      if (member.is_partition) NeedSchema(session, member.name.schema);
    }
  }
  PlanTypes(session, table);
}

void Prerequisites::PlanTypes(pg::Connection& session, Table& table) {
  const std::vector<Column> columns = WithComputed(table).columns;
  const auto is_used = [&](const Definition::UserType& type) {
    return std::ranges::any_of(columns, [&](const Column& column) {
      return ElementOf(column.type) == type.name || column.type.starts_with(type.name + '(');
    });
  };
  const std::vector<Definition::UserType> none;
  const auto& types = table.definition ? table.definition->types : none;
  // A type that no chosen column has may still be a part of one that some column has.
  for (const auto& type : std::ranges::any_of(types, is_used) ? types : none) {
    if (HasType(session, type.name)) continue;
    if (!type.create.empty() && type.extension.empty()) {
      NeedSchema(session, type.schema);
      steps_.push_back({type.create, "DROP TYPE " + type.name});
      types_[type.name] = true;
    } else if (is_used(type)) {
      throw Error(fmt::format("{} needs the type {}, which the target lacks", table.name.label(),
                              type.name),
                  fmt::format("{} there, or use --cast COLUMN=text",
                              type.extension.empty()
                                  ? "create it"
                                  : "run CREATE EXTENSION " + QuoteName(type.extension)));
    }
  }

  for (Column& column : table.columns) {
    const pg::Type declared(column.type);
    if (declared.is_known()) {
      column.type = declared.name();
    } else if (!HasType(session, ElementOf(column.type))) {
      if (column.cast) {
        throw Error(ErrorKind::kUsage,
                    fmt::format("--cast: the database has no type {}", Excerpt(column.type)));
      }
      const pg::Type base(column.base_type);
      const bool usable = base.is_known() || HasType(session, base.name());
      const std::string stand_in = usable ? base.name() : "text";
      job_.Note(fmt::format("{}: column {} is {}, since there is no type {}", table.name.label(),
                            Excerpt(column.name), stand_in, Excerpt(column.type)));
      column.type = column.base_type = stand_in;
    }
  }
}

void Prerequisites::Create(pg::Connection& session) {
  for (; done_ < steps_.size(); ++done_) {
    const std::string& sql = steps_[done_].create;
    if (const auto error = session.Attempt([&] { session.Query(sql); })) {
      throw Error(fmt::format("cannot {}: {}", Excerpt(sql), error->what()),
                  "create what it needs in the target, or --cast the columns to another type");
    }
  }
}

void Prerequisites::Undo(pg::Connection& session) const {
  for (size_t i = done_; i > 0; --i) session.Query(steps_[i - 1].drop);
}

void Prerequisites::NeedSchema(pg::Connection& session, const std::string& schema) {
  if (!schemas_.insert(schema).second) return;
  const auto found = session.Query(
      "SELECT has_schema_privilege(oid, 'CREATE') FROM pg_catalog.pg_namespace WHERE nspname = $1",
      {schema});
  if (found.empty()) {
    steps_.push_back(
        {"CREATE SCHEMA IF NOT EXISTS " + QuoteName(schema), "DROP SCHEMA " + QuoteName(schema)});
  } else if (!found[0].Bool(0)) {
    throw Error(fmt::format("the role may not create tables in schema {}", Excerpt(schema)),
                "grant it CREATE there, or name another with --into-schema");
  }
}

bool Prerequisites::HasType(pg::Connection& session, const std::string& type) {
  const auto [entry, is_new] = types_.try_emplace(type, false);
  if (!is_new || !IsFreeOfComments(type)) return entry->second;
  try {
    entry->second = !session.Query("SELECT pg_catalog.to_regtype($1)", {type})[0].IsNull(0);
  } catch (const pg::ServerError& error) {
    if (!error.state().starts_with("42") && !error.is_about_data()) throw;
  }
  return entry->second;
}

}  // namespace caravan::postgres
