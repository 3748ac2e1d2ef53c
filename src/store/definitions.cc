#include "store/definitions.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "core/definition.h"
#include "core/error.h"
#include "pg/type.h"

// Every key and word here is part of the store's format, and docs/definitions.md lists them. Keys
// may be added, but none may change its meaning or its default.

namespace caravan::store {
namespace {

using Json = nlohmann::json;
using std::type_identity;

void ForEachKey(type_identity<TableName> /*of*/, auto key) {
  key("schema", &TableName::schema);
  key("name", &TableName::name);
}

void ForEachKey(type_identity<Column> /*of*/, auto key) {
  key("name", &Column::name);
  key("type", &Column::type);
  key("base_type", &Column::base_type);
  key("not_null", &Column::not_null);
  key("generated", &Column::generated);
  key("cast", &Column::cast);
  key("comment", &Column::comment);
  key("number", &Column::number);
  key("missing", &Column::missing);
}

void ForEachKey(type_identity<Table> /*of*/, auto key) {
  key("name", &Table::name);
  key("columns", &Table::columns);
  key("primary_key", &Table::primary_key);
  key("comment", &Table::comment);
  key("ordered", &Table::ordered);
}

void ForEachKey(type_identity<Rights::Grant> /*of*/, auto key) {
  key("role", &Rights::Grant::role);
  key("privileges", &Rights::Grant::privileges);
  key("column", &Rights::Grant::column);
  key("grantable", &Rights::Grant::grantable);
}

void ForEachKey(type_identity<Rights> /*of*/, auto key) {
  key("owner", &Rights::owner);
  key("grants", &Rights::grants);
}

void ForEachKey(type_identity<Definition::Sequence> /*of*/, auto key) {
  using Sequence = Definition::Sequence;
  key("name", &Sequence::name);
  key("options", &Sequence::options);
  key("type", &Sequence::type);
  key("owned", &Sequence::owned);
  key("last_value", &Sequence::last_value);
  key("is_called", &Sequence::is_called);
  key("rights", &Sequence::rights);
  key("comment", &Sequence::comment);
}

void ForEachKey(type_identity<Definition::ColumnRules> /*of*/, auto key) {
  using Rules = Definition::ColumnRules;
  key("collation", &Rules::collation);
  key("expression", &Rules::expression);
  key("identity", &Rules::identity);
  key("sequence", &Rules::sequence);
  key("encoding", &Rules::encoding);
  key("settings", &Rules::settings);
}

void ForEachKey(type_identity<Definition::Member> /*of*/, auto key) {
  using Member = Definition::Member;
  key("name", &Member::name);
  key("parent", &Member::parent);
  key("kind", &Member::kind);
  key("is_partition", &Member::is_partition);
  key("bound", &Member::bound);
  key("partition_key", &Member::partition_key);
  key("storage", &Member::storage);
  key("method", &Member::method);
  key("is_read", &Member::is_read);
  key("tablespace", &Member::tablespace);
  key("unlogged", &Member::unlogged);
  key("replica_identity", &Member::replica_identity);
  key("row_security", &Member::row_security);
  key("forces_row_security", &Member::forces_row_security);
  key("comment", &Member::comment);
  key("rights", &Member::rights);
}

void ForEachKey(type_identity<Definition::Constraint> /*of*/, auto key) {
  using Constraint = Definition::Constraint;
  key("kind", &Constraint::kind);
  key("member", &Constraint::member);
  key("name", &Constraint::name);
  key("sql", &Constraint::sql);
  key("referenced", &Constraint::referenced);
  key("referenced_as", &Constraint::referenced_as);
  key("comment", &Constraint::comment);
  key("tablespace", &Constraint::tablespace);
  key("storage", &Constraint::storage);
  key("is_replica_identity", &Constraint::is_replica_identity);
  key("is_clustered", &Constraint::is_clustered);
}

void ForEachKey(type_identity<Definition::Policy> /*of*/, auto key) {
  using Policy = Definition::Policy;
  key("member", &Policy::member);
  key("name", &Policy::name);
  key("scope", &Policy::scope);
  key("roles", &Policy::roles);
  key("conditions", &Policy::conditions);
  key("comment", &Policy::comment);
}

void ForEachKey(type_identity<Definition::UserType> /*of*/, auto key) {
  using UserType = Definition::UserType;
  key("name", &UserType::name);
  key("schema", &UserType::schema);
  key("create", &UserType::create);
  key("extension", &UserType::extension);
  key("labels", &UserType::labels);
}

void ForEachKey(type_identity<Definition::Referrer> /*of*/, auto key) {
  key("name", &Definition::Referrer::name);
  key("follows_deletes", &Definition::Referrer::follows_deletes);
}

void ForEachKey(type_identity<Definition::Distribution> /*of*/, auto key) {
  using Distribution = Definition::Distribution;
  key("kind", &Distribution::kind);
  key("key", &Distribution::key);
  key("parts", &Distribution::parts);
  key("routable", &Distribution::routable);
}

void ForEachKey(type_identity<Definition> /*of*/, auto key) {
  key("distribution", &Definition::distribution);
  key("on_greenplum", &Definition::on_greenplum);
  key("classic_partitions", &Definition::classic_partitions);
  key("members", &Definition::members);
  key("rules", &Definition::rules);
  key("computed", &Definition::computed);
  key("primary_key", &Definition::primary_key);
  key("constraints", &Definition::constraints);
  key("policies", &Definition::policies);
  key("types", &Definition::types);
  key("referrers", &Definition::referrers);
  key("dependent_views", &Definition::dependent_views);
  key("has_parent", &Definition::has_parent);
  key("has_triggers", &Definition::has_triggers);
  key("has_row_security", &Definition::has_row_security);
  key("left_behind", &Definition::left_behind);
}

void ForEachKey(type_identity<Schema::Object> /*of*/, auto key) {
  using Object = Schema::Object;
  key("kind", &Object::kind);
  key("name", &Object::name);
  key("sql", &Object::sql);
  key("additions", &Object::additions);
  key("needs", &Object::needs);
  key("tables", &Object::tables);
  key("comment", &Object::comment);
  key("rights", &Object::rights);
  key("lends_rights", &Object::lends_rights);
  key("parts", &Object::parts);
  key("last_value", &Object::last_value);
  key("is_called", &Object::is_called);
  key("generation", &Object::generation);
  key("tablespace", &Object::tablespace);
}

void ForEachKey(type_identity<Schema> /*of*/, auto key) {
  key("name", &Schema::name);
  key("comment", &Schema::comment);
  key("rights", &Schema::rights);
  key("objects", &Schema::objects);
  key("left_out", &Schema::left_out);
}

template <typename T>
using Words = std::vector<std::pair<T, std::string_view>>;

const auto& WordsFor(char /*relkind*/) {
  static const Words<char> kWords = {{'r', "table"},
                                     {'p', "partitioned"},
                                     {'v', "view"},
                                     {'m', "materialized_view"},
                                     {'f', "foreign"}};
  return kWords;
}

const auto& WordsFor(Definition::Constraint::Kind /*kind*/) {
  using enum Definition::Constraint::Kind;
  static const Words<Definition::Constraint::Kind> kWords = {{kPrimaryKey, "primary_key"},
                                                             {kIndexed, "indexed"},
                                                             {kCheck, "check"},
                                                             {kIndex, "index"},
                                                             {kUniqueIndex, "unique_index"},
                                                             {kForeignKey, "foreign_key"}};
  return kWords;
}

const auto& WordsFor(Definition::Distribution::Kind /*kind*/) {
  using enum Definition::Distribution::Kind;
  static const Words<Definition::Distribution::Kind> kWords = {
      {kNone, "none"}, {kHashed, "hashed"}, {kRandom, "random"}, {kReplicated, "replicated"}};
  return kWords;
}

const auto& WordsFor(Schema::Object::Kind /*kind*/) {
  using enum Schema::Object::Kind;
  static const Words<Schema::Object::Kind> kWords = {{kExtension, "extension"},
                                                     {kCollation, "collation"},
                                                     {kType, "type"},
                                                     {kDomain, "domain"},
                                                     {kSequence, "sequence"},
                                                     {kFunction, "function"},
                                                     {kProcedure, "procedure"},
                                                     {kView, "view"},
                                                     {kMaterializedView, "materialized_view"}};
  return kWords;
}

template <typename T>
concept Word = std::is_enum_v<T> || std::is_same_v<T, char>;
template <typename T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_same_v<T, std::string>;
template <typename T>
concept Optional = requires(T value) { value.has_value(); };
template <typename T>
concept Map = requires { typename T::mapped_type; };

template <typename T>
Json Pack(const T& value) {
  if constexpr (Word<T>) {
    const auto& words = WordsFor(value);
    const auto word = std::ranges::find(words, value, &Words<T>::value_type::first);
    if (word == words.end()) throw Error("a store cannot describe this kind of relation");
    return word->second;
  } else if constexpr (Scalar<T>) {
    return value;
  } else if constexpr (Map<T>) {
    Json json = Json::object();
    for (const auto& [name, each] : value) json[name] = Pack(each);
    return json;
  } else if constexpr (std::ranges::range<T>) {
    Json json = Json::array();
    for (const auto& each : value) json.push_back(Pack(each));
    return json;
  } else {
    static const T kDefault{};
    Json json = Json::object();
    ForEachKey(type_identity<T>(), [&]<typename Field>(const char* name, Field T::* field) {
      if constexpr (Optional<Field>) {
        if (const Field& optional = value.*field) json[name] = Pack(*optional);
      } else if constexpr (Scalar<Field>) {
        if (value.*field != kDefault.*field) json[name] = Pack(value.*field);
      } else if (Json packed = Pack(value.*field); !packed.empty()) {
        json[name] = std::move(packed);
      }
    });
    return json;
  }
}

template <typename T>
void Unpack(const Json& json, T& value) {
  if constexpr (Word<T>) {
    const auto& words = WordsFor(value);
    const auto text = json.get<std::string>();
    const auto word = std::ranges::find(words, text, &Words<T>::value_type::second);
    if (word == words.end()) throw Error("it has the unknown kind " + Excerpt(text));
    value = word->first;
  } else if constexpr (Scalar<T>) {
    if (std::is_integral_v<T> && json.is_number_float()) throw Error("it has a fraction");
    json.get_to(value);
  } else if constexpr (Optional<T>) {
    Unpack(json, value.emplace());
  } else if constexpr (Map<T>) {
    for (const auto& [name, each] : json.get_ref<const Json::object_t&>())
      Unpack(each, value[name]);
  } else if constexpr (std::ranges::range<T>) {
    for (const Json& each : json.get_ref<const Json::array_t&>())
      Unpack(each, value.emplace_back());
  } else {
    const auto& object = json.get_ref<const Json::object_t&>();
    ForEachKey(type_identity<T>(), [&](const char* name, auto field) {
      if (const auto found = object.find(name); found != object.end()) {
        Unpack(found->second, value.*field);
      }
    });
  }
}

void Resolve(std::vector<Column>& columns) {
  for (Column& column : columns) {
    if (column.base_type.empty()) column.base_type = column.type;
    column.arrow_type = pg::Type(column.base_type).arrow_type();
  }
}

void RequireSoundLinks(const Definition& definition) {
  const size_t count = definition.members.size();
  bool sound = count > 0;
  for (size_t i = 0; i < count; ++i) sound &= definition.members[i].parent < std::max<size_t>(i, 1);
  for (const auto& constraint : definition.constraints) sound &= constraint.member < count;
  for (const auto& policy : definition.policies) sound &= policy.member < count;
  if (!sound) throw Error("it refers to a member that it lacks");
}

template <typename Read>
auto Parse(std::string_view text, Read read) {
  try {
    return read(Json::parse(text));
  } catch (const std::exception& error) {
    throw Error(fmt::format("a definition in the store is damaged: {}", error.what()));
  }
}

}  // namespace

std::string PackTable(const Table& table) {
  Table brief = table;
  for (Column& column : brief.columns) {
    if (column.base_type == column.type) column.base_type.clear();
  }
  Json json = Pack(brief);
  if (table.definition) json["definition"] = Pack(*table.definition);
  return json.dump();
}

Table UnpackTable(std::string_view json) {
  return Parse(json, [](const Json& parsed) {
    Table table;
    Unpack(parsed, table);
    Resolve(table.columns);
    if (parsed.contains("definition")) {
      const auto definition = std::make_shared<Definition>();
      Unpack(parsed["definition"], *definition);
      Resolve(definition->computed);
      RequireSoundLinks(*definition);
      table.definition = definition;
    }
    return table;
  });
}

std::string PackSchema(const Schema& schema) { return Pack(schema).dump(); }

Schema UnpackSchema(std::string_view json) {
  return Parse(json, [](const Json& parsed) {
    Schema schema;
    Unpack(parsed, schema);
    return schema;
  });
}

}  // namespace caravan::store
