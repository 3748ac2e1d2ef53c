#include <fmt/format.h>
#include <fmt/ranges.h>

#include "copy/digest.h"
#include "pg/type.h"

namespace caravan::copy {
namespace {

/// Versions spell floats differently, so their bits stand for them.
std::string Comparable(const Column& column) {
  std::string name = QuoteName(column.name);
  const pg::Type type(column.base_type);
  for (const std::string_view shape : {"point", "lseg", "box", "path", "polygon", "circle"}) {
    if (type.name() == shape) {
      return fmt::format("{}_send({})", shape == "polygon" ? "poly" : shape, name);
    }
  }
  if (type.family() != pg::Family::kFloat) return name;
  if (type.is_array()) return fmt::format("array_send({}::{})", name, type.name());
  return fmt::format("CASE WHEN {0} = 'NaN' THEN '' ELSE float8send({0}) END", name);
}

/// A row's text quotes whatever could be mistaken, and tells NULL from the empty string.
std::string HashSql(const std::vector<std::string>& values) {
  return fmt::format(
      "('x' || substr(md5(convert_to(ROW({})::text, 'UTF8')), 1, {}))::bit({})::bigint",
      fmt::join(values, ", "), kHashBits / 4, kHashBits);
}

int64_t Number(const std::optional<std::string>& text) { return std::stoll(text.value_or("0")); }

class ServerDigest final : public Digest {
 public:
  ServerDigest(warehouse::TableSource& source, const Shape& shape) : source_(source) {
    std::vector<std::string> values;
    for (const size_t column : shape.columns) {
      names_.push_back(source.table().columns[column].name);
      values.push_back(Comparable(source.table().columns[column]));
    }
    std::vector<std::string> key;
    key.reserve(shape.key.size());
    for (const size_t column : shape.key) key.push_back(values[column]);
    row_hash_ = HashSql(values);
    key_hash_ = HashSql(key);
  }

  std::map<int64_t, Tally> Buckets(const Scope& scope, int bits) override {
    std::map<int64_t, Tally> buckets;
    const std::string select =
        fmt::format("SELECT {}, count(*), sum({}) % {} FROM", bits == 0 ? "0" : Bucket(bits),
                    row_hash_, int64_t{1} << kHashBits);
    for (const auto& row : source_.Ask(select, Where(scope) + (bits == 0 ? "" : " GROUP BY 1"))) {
      buckets[Number(row[0])] = {Number(row[1]), static_cast<uint64_t>(Number(row[2]))};
    }
    return buckets;
  }

  std::vector<HashedRow> Rows(const Scope& scope, int64_t most) override {
    std::vector<HashedRow> rows;
    for (const auto& cells : source_.Ask(
             fmt::format("SELECT {}, {}, {} FROM", key_hash_, row_hash_, QuoteNames(names_)),
             fmt::format("{} ORDER BY 1, 2 LIMIT {}", Where(scope), most))) {
      HashedRow& row = rows.emplace_back(Number(cells[0]), Number(cells[1]),
                                         std::vector(cells.begin() + 2, cells.end()));
      for (const auto& cell : row.cells) {
        row.cell_hashes.push_back(std::hash<std::optional<std::string>>()(cell));
      }
    }
    return rows;
  }

 private:
  [[nodiscard]] std::string Bucket(int bits) const {
    return fmt::format("({} & {})", key_hash_, (int64_t{1} << bits) - 1);
  }
  [[nodiscard]] std::string Where(const Scope& scope) const {
    if (scope.bits == 0) return "";
    return fmt::format("WHERE {} IN ({})", Bucket(scope.bits), fmt::join(scope.buckets, ", "));
  }

  warehouse::TableSource& source_;
  std::vector<std::string> names_;
  std::string row_hash_;
  std::string key_hash_;
};

}  // namespace

std::unique_ptr<Digest> DigestOnServer(warehouse::TableSource& source, const Shape& shape) {
  return std::make_unique<ServerDigest>(source, shape);
}

}  // namespace caravan::copy
