#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/source.h"
#include "pg/type.h"

namespace caravan::copy {

/// The user's --cast options: COLUMN=TYPE, or TYPE=TYPE for every column of a type.
class Casts {
 public:
  /// Throws Error(kUsage). Only a database can judge types that Caravan does not know.
  Casts(const std::vector<std::string>& options, bool into_database);

  /// Changes the types of the columns that are not cast yet.
  void Apply(Table& table);
  /// `source` with its values converted, exactly or not at all.
  std::shared_ptr<Source> Apply(std::shared_ptr<Source> source, Job& job);

  /// Throws if an option has met no column, and names no type either.
  void RequireAllUsed() const;

 private:
  struct Cast {
    std::string subject;
    pg::Type type;
    bool used = false;
  };
  std::vector<Cast> casts_;
};

}  // namespace caravan::copy
