#include "health/doctor/exam.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "health/doctor/inventory.h"
#include "health/doctor/statistics.h"
#include "health/observe/activity.h"
#include "health/observe/statement.h"

namespace caravan::health::doctor {
namespace {

template <typename T>
const T& Get(Shared<T>& shared, Exam& exam, const auto& read) {
  if (!shared.value && !shared.failure) {
    try {
      shared.value = read(shared.gaps);
    } catch (const Error&) {
      shared.failure = std::current_exception();
    }
  }
  if (shared.failure) std::rethrow_exception(shared.failure);
  exam.gaps.insert(exam.gaps.end(), shared.gaps.begin(), shared.gaps.end());
  return *shared.value;
}

}  // namespace

std::vector<Override> Exam::ReadOverrides(const std::string& condition) {
  std::vector<Override> overrides;
  for (const pg::Row row : Ask(R"(
      SELECT name, split_part(entry, '=', 2),
             CASE WHEN setrole = 0 AND setdatabase = 0 THEN 'ROLE ALL'
                  ELSE concat_ws(' IN ', 'ROLE ' || quote_ident(rolname),
                                 'DATABASE ' || quote_ident(datname)) END
      FROM (SELECT *, split_part(entry, '=', 1) AS name
            FROM (SELECT *, unnest(setconfig) AS entry FROM pg_db_role_setting) entries) settings
      LEFT JOIN pg_roles r ON r.oid = setrole LEFT JOIN pg_database d ON d.oid = setdatabase
      WHERE )" + condition)) {
    overrides.push_back({row.Text(0), row.Text(1), row.Text(2)});
  }
  return overrides;
}

void Exam::Find(Finding finding) { findings.push_back(std::move(finding)); }

void Exam::Draw(std::string title, Measure::Unit unit, std::vector<Measure::Bar> bars) {
  if (bars.size() > 1) measures.push_back({"", std::move(title), unit, std::move(bars)});
}

void Exam::DrawLargest(std::string title, Measure::Unit unit, std::vector<Measure::Bar> bars) {
  constexpr size_t kMost = 12;
  std::ranges::stable_sort(bars, std::greater(), &Measure::Bar::value);
  if (bars.size() > kMost) {
    title += fmt::format(" (the first {} of {})", kMost, Count(std::ssize(bars)));
    bars.resize(kMost);
  }
  Draw(std::move(title), unit, std::move(bars));
}

const Activity& Exam::activity() {
  return Get(records.activity, *this, [this](Gaps& missed) {
    missed = WhySessionsAreHidden(server);
    for (const Gap& gap : WhyNodesAreHidden(server)) missed.push_back(gap);
    auto activity = std::make_shared<Activity>(server, missed);
    // A pause or an export counts from its first second, and a second look shows which get so far.
    if (std::ranges::none_of(activity->sessions(), [this](const Session& session) {
          return !session.is_system && session.state_seconds < 1 &&
                 (session.is_idle_in_transaction() ||
                  (session.is_active() && AsExport(session.query, server.is_greenplum())));
        })) {
      return activity;
    }
    if (Seconds(options.timeout) >= 2) job.Sleep(std::chrono::seconds(1));
    return std::make_shared<Activity>(server, missed);
  });
}

const Inventory& Exam::inventory() {
  return Get(records.inventory, *this, [this](Gaps& missed) {
    return std::make_shared<Inventory>(ReadInventory(server, missed));
  });
}

const Statistics& Exam::statistics() {
  const Inventory& tables = inventory();
  return Get(records.statistics, *this, [&](Gaps& missed) {
    return std::make_shared<Statistics>(ReadStatistics(server, tables, options.min_size, missed));
  });
}

std::string Exam::NameOf(const std::string& node) const {
  if (!node.empty()) return node;
  return server.kind == Kind::kPostgres ? "the server" : "the coordinator";
}

double Real(const pg::Row& row, int column) {
  return std::strtod(row.Text(column).c_str(), nullptr);
}

std::string Percent(double share) { return fmt::format("{:.0f}%", share * 100); }

std::string Some(const std::vector<std::string>& names) {
  constexpr size_t kMost = 4;
  const auto shown = std::span(names).first(std::min(names.size(), kMost));
  return fmt::format("{}{}", fmt::join(shown, ", "),
                     names.size() > kMost ? fmt::format(" and {} more", names.size() - kMost) : "");
}

std::string ShellWord(std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_.,:/@%-").find(c) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string(R"('\'')") : std::string(1, c);
  return word + '\'';
}

std::string ToRunOn(const std::string& node, const std::string& sql) {
  if (node.empty()) return sql;
  return Comment("On " + node + (node.starts_with("segment") ? ", in utility mode:" : ":")) + sql;
}

std::string Comment(std::string text) {
  std::ranges::replace_if(text, [](char c) { return c == '\n' || c == '\r'; }, ' ');
  return "-- " + text + '\n';
}

}  // namespace caravan::health::doctor
