#include "replicate/kafka/shapes.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "core/definition.h"
#include "pg/type.h"
#include "replicate/capture.h"
#include "replicate/kafka/values.h"

namespace caravan::replicate {
namespace {

constexpr const char* kStartAnew = "start a new store whose --base has the table as it is now";

std::string TypeOf(const Json& value) {
  if (value.kind == Json::Kind::kNumber) return "numeric";
  if (value.kind == Json::Kind::kBool) return "boolean";
  return value.kind >= Json::Kind::kArray ? "jsonb" : "text";
}

Column MakeColumn(std::string_view name, const std::string& type, const Event& event) {
  if (name.empty() || name.size() > kMaxNameBytes || name.starts_with("_caravan_") ||
      name.find('\0') != std::string_view::npos) {
    throw Refusal(Excerpt(name) + " cannot be the name of a column",
                  "leave the column out at the source, or rename it there");
  }
  return pg::Type(type).MakeColumn(LocalName(name, event));
}

[[noreturn]] void RefuseUnknownValues(const Column& column, std::string_view why) {
  throw Refusal(fmt::format("column {} {}, and no message tells what the rows that were there hold",
                            QuoteName(column.name), why),
                "run caravan resync for the table, and then this with the source as --base");
}

/// Whether it is what Debezium gives for a default such as now() or gen_random_uuid().
bool StandsForFunction(std::string_view value) {
  return value == "1970-01-01" || value == "1970-01-01 00:00:00" ||
         value == "1970-01-01 00:00:00+00" || value == "00000000-0000-0000-0000-000000000000";
}

/// With what the rows that were there before it hold, which is its default.
Column AddedColumn(const Json& member, const Event& event) {
  const Field* const field = event.after.FieldOf(member.name);
  Column column =
      MakeColumn(member.name, field != nullptr ? field->encoding.type : TypeOf(member), event);
  if (field != nullptr && !field->default_json.empty()) {
    JsonParser parser;
    pg::Cells room;
    const Dialect dialect;
    column.missing = ValueReader(column, dialect)
                         .Read(*parser.Parse(field->default_json), &field->encoding, room);
  }
  if (column.type != "text" && StandsForFunction(column.missing.value_or(""))) {
    RefuseUnknownValues(column, "is new and has a computed default");
  }
  return column;
}

/// The same, as the base has it.
Column AddedColumn(const Column& model, const Table& base) {
  const auto rules = base.definition->rules.find(model.name);
  const bool has_default = rules != base.definition->rules.end() && !model.generated &&
                           (!rules->second.expression.empty() || !rules->second.identity.empty());
  if (has_default && !model.missing) RefuseUnknownValues(model, "is new and has a default");
  return model;
}

void RequireDistinctNames(const Table& table) {
  std::set<std::string_view> names;
  for (const Column& column : table.columns) {
    if (!names.insert(column.name).second) RefuseRepeat(column);
  }
}

/// The two numbers of `numeric(15,2)`, or the one of `character varying(40)`.
std::pair<int, std::string_view> Modifiers(std::string_view type) {
  const std::string_view inside = type.substr(type.find('(') + 1);
  const size_t end = inside.find_first_of(",)");
  return {ParseInteger<int>(inside.substr(0, end)).value_or(0), inside.substr(end)};
}

/// Whether each value of one type is the same value, with the same text, in the other.
bool Widens(const std::string& narrow, const std::string& wide) {
  constexpr std::array<std::string_view, 4> kNumbers{"smallint", "integer", "bigint", "numeric"};
  const auto* const rank = std::ranges::find(kNumbers, narrow);
  if (rank != kNumbers.end()) return std::find(rank + 1, kNumbers.end(), wide) != kNumbers.end();
  const std::string bare = pg::Type(narrow).bare_name();
  if (bare == "character varying" && wide == "text") return true;
  if (bare == narrow || bare != pg::Type(wide).bare_name() || bare == "character") return false;
  return wide == bare || (Modifiers(narrow).first < Modifiers(wide).first &&
                          Modifiers(narrow).second == Modifiers(wide).second);
}

bool Retype(Column& column, const Column& wanted) {
  if (!Widens(column.base_type, wanted.base_type)) return false;
  column.type = wanted.type;
  column.base_type = wanted.base_type;
  column.arrow_type = wanted.arrow_type;
  return true;
}

void Rename(Table& table, Column& column, const std::string& name) {
  std::ranges::replace(table.primary_key, std::string(column.name), name);
  table.definition = nullptr;  // Its SQL has the old name.
  column.name = name;
}

}  // namespace

std::string LocalName(std::string_view name, const Event& event) {
  const bool folds = event.connector == "oracle" || event.is_compressed;
  const bool has_small = std::ranges::any_of(name, [](char c) { return c >= 'a' && c <= 'z'; });
  return folds && !has_small ? ToLower(name) : std::string(name);
}

std::optional<size_t> FindField(const Table& table, std::string_view name) {
  try {
    return table.Find(name);
  } catch (const Error& ambiguity) {
    if (const std::string small = ToLower(name); table.HasAll({small})) return table.Find(small);
    throw Refusal(ambiguity.what(), "leave one of them out at the source");
  }
}

void RefuseRepeat(const Column& column) {
  throw Refusal(fmt::format("two fields stand for column {}", QuoteName(column.name)),
                "leave one of them out at the source");
}

bool IsColumn(const Json& member, const Event& event) {
  if (member.name.starts_with("__") && (event.is_flat || member.name.starts_with("__dbz__"))) {
    return false;
  }
  return !event.is_compressed || member.kind != Json::Kind::kBool ||
         !member.name.ends_with("_isMissing");
}

Table ShapeOf(TableName name, const Event& event) {
  if (name.name.size() > kMaxNameBytes || name.schema.size() > kMaxNameBytes) {
    throw Refusal(fmt::format("the name {} is too long for a table", name.label()),
                  "leave it out with --exclude");
  }
  Table table{.name = std::move(name)};
  if (!event.after.exists() && event.after.layout) {
    for (const Field& field : *event.after.layout) {
      table.columns.push_back(MakeColumn(field.name, field.encoding.type, event));
    }
  }
  for (const Json& member : *event.after.values) {
    if (!IsColumn(member, event)) continue;
    const Field* const field = event.after.FieldOf(member.name, table.columns.size());
    table.columns.push_back(
        MakeColumn(member.name, field != nullptr ? field->encoding.type : TypeOf(member), event));
  }
  if (table.columns.empty() || table.columns.size() > kMaxColumns) {
    throw Refusal(
        fmt::format("a table has from 1 to {} columns, not {}", kMaxColumns, table.columns.size()));
  }
  RequireDistinctNames(table);
  return table;
}

std::optional<Table> Reshape(const Table& table, const Event& event,
                             const std::optional<Table>& base, bool is_in_order,
                             std::set<std::string>& gone) {
  Table next = table;
  bool has_changed = false;
  std::set<std::string> present;
  std::vector<std::string> added;
  for (const Json& member : *event.after.values) {
    if (!IsColumn(member, event)) continue;
    const auto in_base = base ? FindField(*base, member.name) : std::nullopt;
    const Column* const model = in_base ? &base->columns[*in_base] : nullptr;
    auto column = next.columns.end();
    if (const auto place = FindField(table, member.name)) {
      column = next.columns.begin() + static_cast<ptrdiff_t>(*place);
    } else if (model != nullptr && model->number != 0) {
      column = std::ranges::find(next.columns, model->number, &Column::number);
      if (column != next.columns.end()) Rename(next, *column, model->name);
      has_changed = true;
    }
    if (column == next.columns.end()) {
      next.columns.push_back(model != nullptr ? AddedColumn(*model, *base)
                                              : AddedColumn(member, event));
      next.columns.back().not_null = false;
      // The base's numbers tell a new column from a renamed one.
      if (model == nullptr || model->number == 0) added.push_back(QuoteName(member.name));
      present.insert(next.columns.back().name);
      has_changed = true;
      continue;
    }
    const bool is_another = column->number == 0
                                ? is_in_order && event.after.layout && !event.is_own()
                                : model != nullptr && model->number != column->number;
    if (is_another && gone.contains(column->name)) {
      RefuseUnknownValues(*column, "was dropped and added again");
    }
    present.insert(column->name);
    const Field* const field = event.after.FieldOf(member.name);
    if (model != nullptr) {
      has_changed = Retype(*column, *model) || has_changed;
    } else if (field != nullptr && column->number == 0 && field->encoding.type != column->type) {
      if (Retype(*column, pg::Type(field->encoding.type).MakeColumn(column->name))) {
        has_changed = true;
      } else if (!Widens(field->encoding.type, column->type)) {
        throw Refusal(fmt::format("column {} has changed from {} to {}, and no message tells what "
                                  "became of its values",
                                  QuoteName(column->name), column->type, field->encoding.type),
                      kStartAnew);
      }
    }
  }
  if (next.columns.size() > kMaxColumns) {
    throw Refusal(fmt::format("the table would have more than {} columns", kMaxColumns));
  }

  if (has_changed) RequireDistinctNames(next);

  if (!event.is_compressed) {
    std::set<std::string> lacking;
    for (const Column& column : next.columns) {
      if (present.contains(column.name)) continue;
      lacking.insert(column.name);
      if (!added.empty() && !column.generated && !gone.contains(column.name)) {
        throw Refusal(fmt::format("column {} is gone and {} is new, which may be a rename",
                                  QuoteName(column.name), fmt::join(added, ", ")),
                      kStartAnew);
      }
    }
    gone = std::move(lacking);
  }
  return has_changed ? std::optional(std::move(next)) : std::nullopt;
}

}  // namespace caravan::replicate
