#pragma once

#include <arrow/type_fwd.h>

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace caravan::archive::intake {

/// The keys that lead to a field, the outermost first.
using Path = std::vector<std::string>;

/// Splits at dots, but for those written `\.`.
Path ParsePath(std::string_view text);
/// `user__id` for user.id, without the characters that Delta's readers refuse.
std::string ColumnName(const Path& path);

/// What a column takes of a JSON value. kJson takes any, as it was written.
enum class Form : std::uint8_t {
  kBool,
  kInteger,
  kDouble,
  kDecimal,
  kText,
  kDate,
  kTimestamp,
  kJson
};

/// A column that remembers its path and form. Only kDecimal needs a `type`.
std::shared_ptr<arrow::Field> MakeColumn(const Path& path, Form form,
                                         std::shared_ptr<arrow::DataType> type = nullptr);
/// Whether the two hold the same field in the same way.
bool IsSameColumn(const arrow::Field& one, const arrow::Field& other);

/// The columns that every archive begins with, in this order.
enum OwnColumn : std::uint8_t {
  kTopic,
  kPartition,
  kOffset,
  kTimestamp,
  kKey,
  kHeaders,
  kTombstone,
  kRaw,
  kRest,
  kOwnColumns,
};
arrow::FieldVector OwnColumns();

/// The column names that are in use. Spark takes those that differ only in case for one.
class Names {
 public:
  explicit Names(const arrow::FieldVector& columns);
  /// False if it is taken, or too long.
  bool Claim(const std::string& name);

 private:
  std::set<std::wstring> folded_;
};

/// Which column each field of a message goes to. It never changes.
class Layout {
 public:
  struct Node {
    std::string key;
    int column = -1;
    Form form = Form::kJson;
    std::map<std::string, int, std::less<>> children;  // Indices of nodes.
  };

  /// Throws unless `columns` begin with OwnColumns(). One that another program added stays NULL.
  explicit Layout(const arrow::FieldVector& columns);

  [[nodiscard]] const std::shared_ptr<arrow::Schema>& schema() const { return schema_; }
  /// The first stands for the message.
  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
  /// How many columns it has beside its own.
  [[nodiscard]] int fields() const;

 private:
  std::shared_ptr<arrow::Schema> schema_;
  std::vector<Node> nodes_{1};
};

}  // namespace caravan::archive::intake
