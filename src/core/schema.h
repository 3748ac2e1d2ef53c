#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/rights.h"

namespace caravan {

/// What a schema holds besides its tables. The SQL has every name qualified.
struct Schema {
  struct Object {
    enum class Kind : std::uint8_t {
      kExtension,
      kCollation,
      kType,
      kDomain,
      kSequence,  // That no column owns.
      kFunction,
      kProcedure,
      kView,
      kMaterializedView
    };

    Kind kind = Kind::kType;
    std::string name;  // As DROP takes it: `sales.total(integer)`.
    std::string sql;   // Makes it.
    /// Statements that finish it: its indexes, and its columns' comments and defaults.
    std::vector<std::string> additions;
    std::vector<std::string> needs;   // The names of other objects, in any schema.
    std::vector<std::string> tables;  // That it needs itself, as TableName::sql() spells them.
    std::string comment;
    Rights rights;
    /// Its users get what only its owner may see: SECURITY DEFINER, or a view past row security.
    bool lends_rights = false;
    /// An enum's labels; as SQL, a composite's attributes or a domain's default and constraints.
    std::vector<std::string> parts;
    std::optional<int64_t> last_value;  // Of a sequence, if the role may read it.
    bool is_called = false;
    /// Of a materialized view: changes with each plain REFRESH, and is 0 before the first.
    int64_t generation = 0;
    std::string tablespace;
  };

  std::string name;
  std::string comment;
  Rights rights;
  std::vector<Object> objects;
  std::vector<std::string> left_out;  // What it also holds, for people.
};

}  // namespace caravan
