#pragma once

#include <string>
#include <vector>

namespace caravan {

/// What a schema holds besides its tables: views, types, functions.
struct Schema {
  struct Object {
    std::string kind;
    std::string name;
    std::string sql;
  };

  std::string name;
  std::vector<Object> objects;
  std::vector<std::string> left_out;  // What it also holds, for people.
};

}  // namespace caravan
