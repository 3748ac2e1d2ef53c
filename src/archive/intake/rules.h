#pragma once

#include <string>
#include <vector>

namespace caravan::archive::intake {

/// `NAME=VALUE`
struct Match {
  std::string name;
  std::string value;
};

/// Which messages are kept, and under which day.
struct Rules {
  bool raw = false;  // Values are not read as JSON.
  std::vector<Match> fields;
  std::vector<Match> headers;
  std::string time_field;
};

}  // namespace caravan::archive::intake
