#pragma once

// Columns as Spark sees them. Its types go by DataType.typeName(), with `[]` for an array.

#include <arrow/type_fwd.h>

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "pg/conformer.h"

namespace caravan::spark {

/// The type of a column's values in Spark, unless the user chooses another.
std::string SparkType(const Column& column);

/// A table or query, as it was when its DataFrame was made.
struct Relation {
  Table table;
  bool is_utf8 = false;
  bool is_ansi = false;  // The mode of the query that reads it.
  /// The columns whose texts are equal only if their bytes are.
  std::set<std::string> plainly_collated;
  std::map<std::string, std::string> chosen_types;  // By column, where they are not SparkType().

  /// Sets what Spark takes a column for. Throws Error(kUsage) for a type that has no codec.
  void Choose(const std::string& column, const std::string& spark_type);
  [[nodiscard]] const Column& ColumnCalled(const std::string& name) const {
    return table.columns[table.Require(name)];
  }
};

/// Brings batches to the types that Spark expects, exactly or not at all.
class Fitter {
 public:
  Fitter(const std::vector<Column>& columns, const std::map<std::string, std::string>& chosen_types,
         Job& job);

  [[nodiscard]] const std::shared_ptr<arrow::Schema>& schema() const { return schema_; }
  std::shared_ptr<arrow::RecordBatch> Fit(const Batch& batch);

 private:
  std::vector<Column> goals_;
  std::shared_ptr<arrow::Schema> schema_;
  pg::Conformer conformer_;
};

/// The table for a DataFrame's rows. `types` is `name TYPE, …`, for those that the user chooses.
Table TableFor(const arrow::Schema& schema, const std::string& types);

}  // namespace caravan::spark
