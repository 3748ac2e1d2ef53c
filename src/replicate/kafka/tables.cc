#include "replicate/kafka/tables.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "changes/evolution.h"
#include "changes/matching.h"
#include "core/clock.h"
#include "pg/url.h"
#include "replicate/capture.h"
#include "replicate/kafka/ordering.h"
#include "replicate/kafka/shapes.h"
#include "replicate/resync.h"
#include "store/targets.h"

namespace caravan::replicate {
namespace {

using enum Event::Kind;

std::vector<std::string> NamedKey(const Event& event) {
  std::vector<std::string> key;
  for (const Json& name : *event.key_names) key.emplace_back(name.text);
  if (!event.key.exists()) return key;
  for (const Json& part : *event.key.values) {
    if (IsColumn(part, event)) key.emplace_back(part.name);
  }
  return key;
}

/// A key that gains or loses a column tells rows apart in another way.
void RequireSameKey(const TableStream& stream, const Event& event) {
  const std::vector<std::string>& key = stream.progress().key;
  if (event.is_own() || std::max(event.key.values->size, event.key_names->size) == 0) return;
  const auto is_same = [](const std::string& ours, const Json& theirs) {
    return ours == (theirs.name.empty() ? theirs.text : theirs.name);
  };
  size_t place = 0;
  bool matches = true;
  for (const Json& part : event.key.exists() ? *event.key.values : *event.key_names) {
    matches = matches && place < key.size() && is_same(key[place], part);
    ++place;
  }
  if (matches && place == key.size()) return;
  const Table& table = stream.track().table();
  const std::vector<std::string> named = NamedKey(event);
  // A name that the table lacks is a renamed column, which the row's own fields then settle.
  if (named.size() != key.size() || std::ranges::any_of(named, [&](const std::string& name) {
        const auto column = table.Find(name);
        return column && std::ranges::count(key, table.columns[*column].name) == 0;
      })) {
    throw Refusal(fmt::format("the key of {} has changed from ({}) to ({})", table.name.label(),
                              fmt::join(key, ", "), fmt::join(named, ", ")),
                  "start a new store whose --base has the table as it is now");
  }
}

}  // namespace

KeyChoice::KeyChoice(const std::vector<std::string>& keys) {
  for (const std::string& key : keys) {
    const size_t equals = key.find('=');
    if (equals == std::string::npos) {
      std::ranges::move(ParseNameList(key), std::back_inserter(general_));
    } else {
      particular_.emplace_back(key.substr(0, equals), ParseNameList(key.substr(equals + 1)));
    }
  }
}

std::vector<std::string> KeyChoice::For(const TableName& table) const {
  for (const auto& [pattern, key] : particular_) {
    if (pattern.Matches(table)) return key;
  }
  return general_;
}

Tables::Tables(const KafkaOptions& options, KafkaProgress& progress, StreamParts parts,
               std::function<void(bool)> commit)
    : options_(options),
      progress_(progress),
      parts_(parts),
      commit_(std::move(commit)),
      keys_(options.keys),
      chosen_(options.choice.tables.begin(), options.choice.tables.end()),
      excluded_(options.choice.excluded.begin(), options.choice.excluded.end()) {}

void Tables::CopyChosen() {
  if (options_.has_database() && !chosen_.empty()) Copy(options_.choice);
}

void Tables::Resync() {
  const store::Store& store = parts_.journal.store();
  for (const ResyncRequest& request : ListResyncRequests(store)) {
    const std::vector<Track*> tracks = parts_.journal.tracks();
    const auto track = std::ranges::find(tracks, request.table, &Track::id);
    if (track == tracks.end()) continue;
    const TableName name = (*track)->table().name;
    // Messages are not read again, so the base must have every change so far.
    const bool may_be_behind =
        !options_.base_position.empty() ||
        (options_.has_database() &&
         std::ranges::count(store::ListTargets(store), pg::DescribeUrl(options_.base),
                            &store::Registration::target) > 0);
    if (may_be_behind) {
      parts_.job.Log(
          fmt::format("{} is not copied again: the base may be behind the store", name.label()));
    } else if (options_.has_database()) {
      std::erase_if(streams_, [&](const auto& each) {
        return each.second != nullptr && &each.second->track() == *track;
      });
      progress_.ignored.erase(progress_.tables[name.label()].source);
      Copy({.tables = {name.sql()}}, true);
      parts_.journal.Flush();
    } else {
      parts_.job.Log(fmt::format("{} cannot be copied again without --base DB", name.label()));
    }
    store.folder().Remove(request.file);
  }
}

void Tables::Copy(const warehouse::TableChoice& choice, bool again) {
  const auto copied = parts_.base.Copy(choice, again, parts_.journal);
  for (const auto& [track, has_rows] : copied) {
    TableProgress& table = progress_.tables[track->table().name.label()] = {.has_base = true};
    if (has_rows) table.phase = TableProgress::Phase::kChanging;
    if (options_.base_position.empty() || again) {
      table.overlaps = has_rows;
      table.base_time = has_rows ? Now().time_since_epoch().count() : 0;
    } else if (options_.base_position != "start") {
      table.floor = SourcePosition::OfDigits(options_.base_position);
      table.floor.minor = UINT64_MAX;
      table.floor.time = INT64_MAX;
    }
    parts_.job.Log(fmt::format("copied {} from the base", track->table().name.label()));
  }
  if (!copied.empty()) commit_(true);
}

bool Tables::IsChosen(const TableName& source, const TableName& local) const {
  const auto matches = [&](const auto& patterns) {
    return MatchesAny(patterns, source) || MatchesAny(patterns, local);
  };
  return (chosen_.empty() || matches(chosen_)) && !matches(excluded_);
}

std::vector<std::string> Tables::KeyOf(const Table& table, const Event& event) const {
  std::vector<std::string> key = NamedKey(event);
  if (key.empty() && !event.is_own()) key = keys_.For(table.name);
  if (key.empty() && !event.is_own()) key = table.primary_key;
  if (key.empty() && (event.is_compressed || event.is_flat || event.has_other_key ||
                      event.key.values->has_value())) {
    throw Refusal(fmt::format("the messages name no key for {}", table.name.label()),
                  "name its columns with --key");
  }
  for (std::string& name : key) {
    const auto place = FindField(table, name);
    const Column& column = table.columns[place ? *place : table.Require(name)];
    if (!changes::CanMatch(column)) {
      throw Refusal(fmt::format("column {} of the key is of type {}, whose equal values have many "
                                "spellings",
                                QuoteName(column.name), column.type),
                    "give the base's column a plain type, or leave the table out with --exclude");
    }
    name = column.name;
  }
  return key;
}

TableStream* Tables::Start(const TableName& source, const Delivery& delivery) {
  const Event& event = delivery.event;
  const std::string label = source.label();
  TableName name{source.schema.empty() ? "public" : LocalName(source.schema, event),
                 LocalName(source.name, event)};
  const auto known = std::ranges::find_if(
      progress_.tables, [&](const auto& each) { return each.second.source == label; });
  std::optional<TableName> in_base;
  if (known != progress_.tables.end()) {
    name = TableName::Parse(known->first);
  } else if (options_.has_database()) {
    in_base = parts_.base.Find(source);
    name = in_base.value_or(name);
  }
  if (!IsChosen(source, name)) {
    progress_.ignored.insert(label);
    return streams_[source].get();
  }
  if (progress_.ignored.contains(label) && (known != progress_.tables.end() || !in_base)) {
    throw Refusal(fmt::format("earlier messages of {} were left out", label),
                  "start a new store, or leave the table out again");
  }
  progress_.ignored.erase(label);

  if (FindTrack(parts_.journal, name) == nullptr) {
    if (in_base) {
      Copy({.tables = {name.sql()}});
    } else if (options_.has_database()) {
      throw Refusal("the base has no table " + label, "create it there, or --exclude it");
    } else if (options_.base.empty() && event.kind != kRead && !event.is_own()) {
      throw Refusal(fmt::format("the messages of {} do not begin with a snapshot", label),
                    "say where its first rows are with --base DB, or --base empty if it had none");
    } else if (event.removes() && !(event.is_own() && event.kind == kTruncate)) {
      return nullptr;
    } else {
      Table table = ShapeOf(name, event);
      table.primary_key = KeyOf(table, event);
      parts_.journal.Add(table, {.mode = ChangeSet::Mode::kKeyless}).Fill(table, {});
      progress_.tables[name.label()] = {};
      if (!event.after.layout) {
        parts_.job.Log(fmt::format(
            "{} has neither a base nor schemas, so its columns hold the messages' numbers and "
            "strings as they are",
            name.label()));
      }
      commit_(false);
    }
  }

  Track& track = *FindTrack(parts_.journal, name);
  TableProgress& table = progress_.tables.at(name.label());
  if (table.source.empty()) {
    table.key = KeyOf(track.table(), event);
    table.source = label;
    table.topic = delivery.partition.topic;
    if (table.key.empty() && table.base_time != 0) {
      throw Refusal(fmt::format("{} has no key, so its base may have this row already", label),
                    "give --key, or start a new store with --base-position");
    }
    if (table.floor.exists() && !event.is_compressed && event.connector != "oracle") {
      throw Refusal("--base-position takes a number only for GoldenGate's pos and Oracle's SCN");
    }
  }
  if (table.source != label) {
    throw Refusal(fmt::format("both {} and {} stand for {}", table.source, label, name.label()),
                  "give the base a table in each schema, or --exclude one");
  }
  return (streams_[source] = std::make_unique<TableStream>(track, table, parts_)).get();
}

TableStream* Tables::Route(const Delivery& delivery) {
  const Event& event = delivery.event;
  const std::string& topic = delivery.partition.topic;
  if (event.kind == kTombstone) {
    if (!event.key.values->has_value() && !event.has_other_key) return nullptr;
    // It names no table.
    const auto is_here = [&](const auto& each) { return each.second.topic == topic; };
    const auto table = std::ranges::find_if(progress_.tables, is_here);
    if (std::ranges::count_if(progress_.tables, is_here) > 1) {
      throw Refusal("this tombstone follows no delete, and the topic has several tables");
    }
    const auto [schema, name] = SplitTableName(topic);
    name_ = table != progress_.tables.end() ? TableName::Parse(table->second.source)
                                            : TableName{std::string(schema), std::string(name)};
  } else {
    name_.schema = event.schema;
    name_.name = event.table;
  }
  const auto found = streams_.find(name_);
  return found != streams_.end() ? found->second.get() : Start(name_, delivery);
}

TableStream& Tables::Replace(TableStream& stream, const Delivery& delivery) {
  const Event& event = delivery.event;
  Track& track = stream.track();
  TableProgress& progress = stream.progress();
  if (Precedes(event.position, progress.floor)) return stream;
  RequireInOrder(delivery, true, parts_.dialect, progress);
  Table table = progress.has_base ? track.table() : ShapeOf(track.table().name, event);
  const std::vector<std::string> key = KeyOf(table, event);
  if (key == progress.key && changes::HaveSameColumns(table, track.table())) {
    track.Truncate();
  } else {
    if (!progress.has_base) table.primary_key = key;
    commit_(false);
    track.Restart();
    track.Define(table, {.mode = ChangeSet::Mode::kKeyless});
    track.Fill(table, {});
    progress.key = key;
    progress.gone.clear();
    progress.marks.clear();
    commit_(false);
  }
  if (event.kind == kRead) progress.floor = event.position;
  return *(streams_[name_] = std::make_unique<TableStream>(track, progress, parts_));
}

void Tables::Take(const Delivery& delivery) {
  const Event& event = delivery.event;
  TableStream* stream = Route(delivery);
  if (stream == nullptr) return;
  if (stream->progress().topic != delivery.partition.topic) {
    throw Refusal(fmt::format("{} is also in topic {}, and two topics have no common order",
                              stream->progress().source, stream->progress().topic),
                  "narrow the pattern of topics");
  }
  if (event.is_own() && (event.starts_snapshot || event.kind == kTruncate)) {
    stream = &Replace(*stream, delivery);
  }
  RequireSameKey(*stream, event);
  stream->Take(delivery);
}

}  // namespace caravan::replicate
