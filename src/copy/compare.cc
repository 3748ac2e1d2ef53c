#include "copy/compare.h"

#include <algorithm>
#include <future>
#include <ranges>
#include <set>

#include "copy/digest.h"
#include "core/error.h"
#include "pg/type.h"

namespace caravan::copy {
namespace {

constexpr size_t kMostSamples = 10;
constexpr int kBitsPerPass = 12;
constexpr int64_t kMostRowsFetched = 2000;

/// Whether equal values of the two types have the same text.
bool SpelledAlike(const pg::Type& a, const pg::Type& b) {
  const auto unpadded = [](const pg::Type& type) { return !type.name().starts_with("character("); };
  if (a.name() == b.name()) return true;
  if (a.family() != b.family() || a.is_array() != b.is_array()) return false;
  return a.family() == pg::Family::kInteger ||
         (a.family() == pg::Family::kText && unpadded(a) && unpadded(b));
}

bool KeepsSpelling(const Column& column) {
  return column.base_type == "json" || pg::Type(column.base_type).family() == pg::Family::kText;
}

class Comparer {
 public:
  Comparer(std::array<Side, 2> sides, Job& job) : sides_(std::move(sides)), job_(job) {}

  Comparison Run(size_t typed, const std::vector<std::string>& key) {
    result_.labels = {sides_[0].source->label(), sides_[1].source->label()};
    PairColumns(typed);
    ChooseKey(key);
    const bool may_sample = !shapes_[0].key.empty() && sides_[0].reopen && sides_[1].reopen;
    for (size_t i = 0; i < 2; ++i) {
      const auto open = [side = sides_[i]]() mutable {
        return side.source ? std::exchange(side.source, nullptr) : side.reopen();
      };
      digests_[i] = result_.on_servers ? DigestOnServer(*sides_[i].on_server, shapes_[i])
                                       : DigestHere(open, shapes_[i], job_);
    }
    auto totals = AskBoth([](Digest& digest) { return digest.Buckets({}, 0); });
    result_.rows = {totals[0][0].rows, totals[1][0].rows};
    result_.same_rows = totals[0][0] == totals[1][0];
    if (!result_.same_rows && may_sample) TakeSamples(Narrow());
    return std::move(result_);
  }

 private:
  [[nodiscard]] const Table& table(size_t side) const { return sides_[side].source->table(); }

  /// Two servers work at once. A pass made here has all the threads already.
  template <typename Ask>
  auto AskBoth(Ask ask) -> std::array<std::invoke_result_t<Ask, Digest&>, 2> {
    auto second = std::async(result_.on_servers ? std::launch::async : std::launch::deferred, ask,
                             std::ref(*digests_[1]));
    try {
      return {ask(*digests_[0]), second.get()};
    } catch (...) {
      job_.Cancel();
      throw;
    }
  }

  void PairColumns(size_t typed) {
    result_.on_servers = sides_[0].on_server != nullptr && sides_[1].on_server != nullptr;
    std::vector<bool> paired(table(1).columns.size());
    for (size_t i = 0; i < table(0).columns.size(); ++i) {
      const Column& a = table(0).columns[i];
      const auto found = table(1).Find(a.name);
      if (!found || paired[*found]) {
        result_.lone_columns[0].push_back(a.name);
        continue;
      }
      const Column& b = table(1).columns[*found];
      paired[*found] = true;
      shapes_[0].columns.push_back(i);
      shapes_[1].columns.push_back(*found);
      // Between two tables, reading one's text as the other's type would hide what that loses.
      const bool in_tables = sides_[0].on_server != nullptr && sides_[1].on_server != nullptr;
      const bool as_text = in_tables && KeepsSpelling(a) != KeepsSpelling(b);
      for (Shape& shape : shapes_) {
        shape.types.push_back(as_text ? "text" : (typed == 0 ? a : b).base_type);
      }
      result_.on_servers &= SpelledAlike(pg::Type(a.base_type), pg::Type(b.base_type));
      common_.columns.push_back(a);
    }
    for (size_t i = 0; i < paired.size(); ++i) {
      if (!paired[i]) result_.lone_columns[1].push_back(table(1).columns[i].name);
    }
  }

  void ChooseKey(const std::vector<std::string>& given) {
    const auto is_common = [this](const std::string& name) {
      return common_.Find(name).has_value();
    };
    std::vector<std::string> key = given;
    for (const size_t side : {0, 1}) {
      if (key.empty() && std::ranges::all_of(table(side).primary_key, is_common)) {
        key = table(side).primary_key;
      }
    }
    for (const std::string& name : key) {
      for (Shape& shape : shapes_) shape.key.push_back(common_.Require(name));
    }
  }

  /// Follows some of the buckets that differ until their rows are few enough to fetch.
  Scope Narrow() {
    Scope scope;
    for (int64_t rows = std::ranges::max(result_.rows);
         rows > kMostRowsFetched && scope.bits < kHashBits;) {
      const int bits = scope.bits + kBitsPerPass;
      auto buckets = AskBoth([&](Digest& digest) { return digest.Buckets(scope, bits); });
      for (const int64_t bucket : std::views::keys(buckets[1])) buckets[0][bucket];
      scope = {bits, {}};
      rows = 0;
      for (const auto& [bucket, tally] : buckets[0]) {
        if (tally == buckets[1][bucket] || scope.buckets.size() == kMostSamples) continue;
        scope.buckets.push_back(bucket);
        rows += std::max(tally.rows, buckets[1][bucket].rows);
      }
      if (scope.buckets.empty()) {
        throw Error(result_.labels[0] + " or " + result_.labels[1] + " changed while it was read");
      }
    }
    return scope;
  }

  void TakeSamples(const Scope& scope) {
    const auto rows = AskBoth([&](Digest& digest) { return digest.Rows(scope, kMostRowsFetched); });
    std::map<int64_t, std::array<std::multimap<int64_t, const HashedRow*>, 2>> by_key;
    for (const size_t side : {0, 1}) {
      for (const HashedRow& row : rows[side]) by_key[row.key_hash][side].emplace(row.hash, &row);
    }
    for (auto& [a, b] : std::views::values(by_key)) {
      Sample sample{.rows = {std::ssize(a), std::ssize(b)}};
      std::erase_if(a, [&b](const auto& row) {
        const auto twin = b.find(row.first);
        return twin != b.end() && (b.erase(twin), true);
      });
      if (a.empty() && b.empty()) continue;
      const HashedRow& first = *(a.empty() ? b : a).begin()->second;
      for (const size_t i : shapes_[0].key) {
        sample.key.emplace_back(common_.columns[i].name, first.cells[i]);
      }
      for (size_t i = 0; !a.empty() && !b.empty() && i < first.cells.size(); ++i) {
        const HashedRow& second = *b.begin()->second;
        if (first.cell_hashes[i] == second.cell_hashes[i]) continue;
        sample.cells.push_back({common_.columns[i].name, {first.cells[i], second.cells[i]}});
      }
      result_.samples.push_back(std::move(sample));
      if (result_.samples.size() == kMostSamples) break;
    }
    std::ranges::sort(result_.samples, {}, &Sample::key);
  }

  std::array<Side, 2> sides_;
  Job& job_;
  Table common_;
  std::array<Shape, 2> shapes_;
  std::array<std::unique_ptr<Digest>, 2> digests_;
  Comparison result_;
};

}  // namespace

Comparison Compare(std::array<Side, 2> sides, size_t typed, const std::vector<std::string>& key,
                   Job& job) {
  return Comparer(std::move(sides), job).Run(typed, key);
}

}  // namespace caravan::copy
