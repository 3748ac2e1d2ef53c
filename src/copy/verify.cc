#include "copy/verify.h"

#include <algorithm>
#include <deque>
#include <filesystem>
#include <map>

#include "copy/casts.h"
#include "copy/stored_tables.h"
#include "core/error.h"
#include "pg/url.h"
#include "warehouse/replica.h"

namespace caravan::copy {
namespace {

using warehouse::Warehouse;

/// A table that is open, one of a store, or files that wait for the other side's types.
struct Entry {
  std::shared_ptr<warehouse::TableSource> table;
  files::FileSet files;
  const StoredTables* store = nullptr;
  store::Head head;

  [[nodiscard]] TableName name() const {
    if (store != nullptr) return head.name;
    return table ? table->table().name : files.name;
  }
  [[nodiscard]] std::string label() const {
    if (store != nullptr) return head.name.label();
    return table ? table->label() : files.path;
  }
};

class Verifier {
 public:
  Verifier(Request request, Job& job)
      : request_(std::move(request)), job_(job), casts_(request_.casts, false) {
    request_.selection.rows_only = true;
  }

  std::vector<Comparison> Run() {
    std::vector<Entry> firsts = FindFirsts();
    request_.RequireOneIfRenamed(firsts.size());
    std::vector<TableName> names;
    names.reserve(firsts.size());
    for (const Entry& first : firsts) names.push_back(request_.TargetName(first.name()));
    std::map<TableName, Entry> seconds = FindSeconds(firsts, names);
    if (request_.moment && stores_.empty())
      throw Error(ErrorKind::kUsage, "--version and --at are for reading a store");

    std::vector<Comparison> comparisons;
    for (size_t i = 0; i < firsts.size(); ++i) {
      const auto second = seconds.extract(names[i]);
      comparisons.push_back(second ? ComparePair({firsts[i], second.mapped()})
                                   : Comparison{.labels = {firsts[i].label(), ""}});
    }
    casts_.RequireAllUsed();
    if (IsWholeSetCompared()) {
      for (const auto& [name, second] : seconds) {
        comparisons.push_back({.labels = {"", second.label()}});
      }
    }
    return comparisons;
  }

 private:
  [[nodiscard]] bool IsWholeSetCompared() const {
    return request_.names_many_tables() && request_.into.empty() && request_.into_schema.empty() &&
           !is_target_;
  }

  std::vector<Entry> FindStored(const std::string& place, const warehouse::TableChoice& choice) {
    const StoredTables& store = stores_.emplace_back(place, request_.moment, job_);
    std::vector<Entry> entries;
    for (const store::Head& head : store.Choose(choice))
      entries.push_back({.store = &store, .head = head});
    return entries;
  }

  std::vector<Entry> FindFirsts() {
    if (IsStore(request_.from, job_)) return FindStored(request_.from, request_.choice);
    std::vector<Entry> entries;
    if (pg::IsDatabaseUrl(request_.from)) {
      first_ = Warehouse::Open(request_.from, request_.access, job_);
      for (auto& table : first_->OpenSources(request_.choice, request_.selection)) {
        entries.push_back({std::move(table)});
      }
    } else {
      for (files::FileSet& set : request_.FindFiles(job_.stop_token()))
        entries.push_back({nullptr, std::move(set)});
    }
    return entries;
  }

  std::map<TableName, Entry> FindSeconds(std::vector<Entry>& firsts,
                                         std::vector<TableName>& names) {
    if (IsStore(request_.to, job_)) return FindInStore(names);
    if (!pg::IsDatabaseUrl(request_.to)) return FindFiles(names);
    second_ = Warehouse::Open(request_.to, request_.access, job_);
    is_target_ = !stores_.empty();
    return is_target_ && !request_.moment ? FindApplied(firsts, names) : FindTables(names);
  }

  /// Makes each of `firsts` the version that the target has, and `names` where it has it.
  std::map<TableName, Entry> FindApplied(std::vector<Entry>& firsts,
                                         std::vector<TableName>& names) {
    const auto replica = second_->OpenReplica({});
    const bool is_named = !request_.into.empty() || !request_.into_schema.empty();
    const auto versions = [&](const std::vector<warehouse::Marker>& markers) {
      std::multimap<std::string, std::pair<TableName, store::Version>> by_source;
      for (const warehouse::Marker& marker : markers) {
        if (marker.store == stores_.front().id())
          by_source.insert({marker.source, {marker.table, marker.version}});
      }
      return by_source;
    };
    // A follower may move on between the look at its markers and the snapshot of its rows.
    for (int tries = 0; tries < 100; ++tries) {
      const auto applied = versions(replica->Markers());
      for (size_t i = 0; i < firsts.size(); ++i) {
        const TableName usual = request_.TargetName(firsts[i].name());
        const auto [first, last] = applied.equal_range(firsts[i].head.table);
        auto marked = std::find_if(first, last, [&](const auto& each) {
          const TableName& table = each.second.first;
          return table.name == usual.name && (usual.schema.empty() || table.schema == usual.schema);
        });
        if (marked == last && first != last && !is_named && !second_->Describe(usual))
          marked = first;
        if (marked == last) continue;
        names[i] = marked->second.first;
        firsts[i].head = stores_.front().HeadAt(firsts[i].head, marked->second.second);
      }
      auto tables = FindTables(names);
      if (versions(replica->Markers()) == applied) return tables;
    }
    throw Error("the target moves on too quickly to be compared", "`caravan pause` holds it still");
  }

  std::map<TableName, Entry> FindInStore(std::vector<TableName>& names) {
    const warehouse::TableChoice& choice = request_.choice;
    const std::vector<TablePattern> wanted(choice.tables.begin(), choice.tables.end());
    std::map<TableName, Entry> entries;
    for (const Entry& entry : FindStored(request_.to, {.excluded = choice.excluded})) {
      const auto named = std::ranges::find_if(names, [&](const TableName& name) {
        return name.name == entry.head.name.name &&
               (name.schema.empty() || name.schema == entry.head.name.schema);
      });
      if (named != names.end()) *named = entry.head.name;
      if (named != names.end() || wanted.empty() || MatchesAny(wanted, entry.head.name))
        entries[entry.head.name] = entry;
    }
    return entries;
  }

  /// Qualifies `names` as the second database would.
  std::map<TableName, Entry> FindTables(std::vector<TableName>& names) {
    warehouse::TableChoice choice{.excluded = request_.choice.excluded};
    for (TableName& name : names) {
      if (name.name.empty()) {
        throw Error(ErrorKind::kUsage, "name the table to compare with --table");
      }
      const auto found = second_->Describe(name);
      if (found) choice.tables.push_back((name = found->name).sql());
    }
    if (choice.tables.empty()) return {};
    if (IsWholeSetCompared()) {
      for (const std::string& text : request_.choice.tables.empty() ? std::vector<std::string>{"*"}
                                                                    : request_.choice.tables) {
        const TablePattern pattern(text);
        const auto matches = [&](const TableName& name) {
          return pattern.Matches(name) && std::ranges::count(choice.tables, name.sql()) > 0;
        };
        if (pattern.has_wildcards() && std::ranges::any_of(names, matches)) {
          choice.tables.push_back(text);
        }
      }
    }
    std::map<TableName, Entry> entries;
    for (auto& table : second_->OpenSources(choice, request_.selection)) {
      const TableName name = table->table().name;
      entries[name] = {std::move(table)};
    }
    return entries;
  }

  std::map<TableName, Entry> FindFiles(const std::vector<TableName>& names) {
    const std::vector<files::FileSet> sets =
        files::FindTables(request_.to, {.kind = request_.to_format()}, job_.stop_token());
    if (sets.size() == 1 && sets.front().path == request_.to) {
      if (names.size() == 1) return {{names.front(), {nullptr, sets.front()}}};
      throw Error(ErrorKind::kUsage, request_.to + " holds one table", "choose one with --table");
    }
    const std::vector<TablePattern> wanted(request_.choice.tables.begin(),
                                           request_.choice.tables.end());
    const std::vector<TablePattern> excluded(request_.choice.excluded.begin(),
                                             request_.choice.excluded.end());
    std::map<TableName, Entry> entries;
    for (const files::FileSet& set : sets) {
      const bool chosen =
          (wanted.empty() || MatchesAny(wanted, set.name)) && !MatchesAny(excluded, set.name);
      if (chosen || std::ranges::count(names, set.name) > 0) entries[set.name] = {nullptr, set};
    }
    return entries;
  }

  Comparison ComparePair(const std::array<Entry, 2>& entries) {
    const std::array formats{request_.from_format(), request_.to_format()};
    // A database's types count for most, then a typed file's. A text file is read by them.
    const auto rank = [&](size_t side) {
      const auto kind =
          formats[side] ? formats[side] : files::FileKind::OfPath(entries[side].files.path);
      return entries[side].table || entries[side].store ? 2 : (kind && kind->is_text() ? 0 : 1);
    };
    const size_t typed = rank(1) >= rank(0) ? 1 : 0;
    std::array<Side, 2> sides;
    sides[typed] = Open(entries[typed], request_.ReadAs(formats[typed]));
    files::ReadOptions options = request_.ReadAs(formats[1 - typed]);
    options.target = sides[typed].source->table();
    sides[1 - typed] = Open(entries[1 - typed], options);
    Comparison comparison = Compare(std::move(sides), typed, request_.key, job_);
    // A stream's target keeps the columns that the source has dropped.
    if (is_target_ && !entries[0].head.stream.empty()) comparison.lone_columns[1].clear();
    return comparison;
  }

  Side Open(const Entry& entry, files::ReadOptions options) {
    if (entry.table) {
      std::shared_ptr<Source> cast = casts_.Apply(entry.table, job_);
      return {cast, cast == entry.table ? entry.table.get() : nullptr, [cast] { return cast; }};
    }
    if (entry.store != nullptr) {
      const auto open = [this, entry] {
        return casts_.Apply(entry.store->Open(entry.head, request_.selection), job_);
      };
      return {open(), nullptr, open};
    }
    options.cast = [this](Table& table) { casts_.Apply(table); };
    const auto open = [this, set = entry.files, options] {
      return casts_.Apply(files::OpenSource(set, options, job_), job_);
    };
    std::error_code ignored;
    if (entry.files.path == "-" || std::filesystem::is_other(entry.files.path, ignored)) {
      return {open()};
    }
    return {open(), nullptr, open};
  }

  Request request_;
  Job& job_;
  Casts casts_;
  std::deque<StoredTables> stores_;
  bool is_target_ = false;  // The first place is a store, and the second a database.
  std::unique_ptr<Warehouse> first_;
  std::unique_ptr<Warehouse> second_;
};

}  // namespace

std::vector<Comparison> Verify(Request request, Job& job) {
  return Verifier(std::move(request), job).Run();
}

}  // namespace caravan::copy
