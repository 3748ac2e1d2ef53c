#include "health/advise/rewrite/syntax.h"

#include <fmt/format.h>

#include <cctype>
#include <cmath>

#include "core/error.h"
#include "core/job.h"
#include "core/names.h"
#include "files/read/duckdb.h"

namespace caravan::health::rewrite {
namespace {

[[noreturn]] void Lost() { throw Doubt{"the bounds of its parts could not be confirmed"}; }

bool IsSame(const Tree& a, const Tree& b, bool but_for_alias = false) {
  const auto members = [&](const Tree& tree) {
    std::vector<const Tree*> kept;
    for (const Tree& child : tree.children) {
      if (child.key != "query_location" && !(but_for_alias && child.key == "alias")) {
        kept.push_back(&child);
      }
    }
    return kept;
  };
  return a.text == b.text &&
         std::ranges::equal(members(a), members(b), [](const Tree* x, const Tree* y) {
           return x->key == y->key && IsSame(*x, *y);
         });
}

/// Keeps two words from running together.
void Append(std::string_view more, std::string& text) {
  const auto is_wordy = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '"' ||
           (c & 0x80) != 0;
  };
  if (!text.empty() && !more.empty() && is_wordy(text.back()) && is_wordy(more.front()))
    text += ' ';
  text += more;
}

bool Opens(const Token& token) { return token.IsAnyOf({"(", "["}); }
bool Closes(const Token& token) { return token.IsAnyOf({")", "]"}); }

}  // namespace

Syntax::Syntax(std::string sql, std::stop_token stop)
    : sql_(std::move(sql)), stop_(std::move(stop)), tokens_(query::Tokenize(sql_)) {
  std::vector<size_t> open;
  for (size_t i = 0; i < size(); ++i) {
    partners_.push_back(i);
    if (tokens_[i].is_name()) names_.insert(NameOf(tokens_[i]));
    if (Opens(tokens_[i])) open.push_back(i);
    if (!Closes(tokens_[i]) || open.empty()) continue;
    std::swap(partners_[i], partners_[open.back()]);
    open.pop_back();
  }
  tree_ = Parse(sql_);
}

Tree Syntax::Parse(const std::string& sql) const {
  Tree parsed;
  try {
    files::DuckDb duckdb("cannot parse the query", stop_);
    parsed = Tree::Parse(duckdb.Text(
        fmt::format("SELECT json_serialize_sql({}, skip_null := true, skip_empty := true)::VARCHAR",
                    files::DuckDb::Literal(sql))));
  } catch (const Error& error) {
    ThrowIfStopped(stop_);
    throw Doubt{error.what()};
  }
  if (parsed["error"] == "true") {
    throw Doubt{parsed["error_type"] == "parser"
                    ? "Caravan's parser does not know its syntax: " + parsed["error_message"].text
                    : "only a plain SELECT is rewritten"};
  }
  return parsed["statements"].first()["node"];
}

const Token& Syntax::operator[](size_t index) const {
  static const Token kNothing;
  return index < size() ? tokens_[index] : kNothing;
}

std::string Syntax::Text(Span span) const {
  if (span.empty()) return {};
  return {tokens_.at(span.begin).text.begin(), tokens_.at(span.end - 1).text.end()};
}

std::string Syntax::Edited(Span span, std::vector<Edit> edits) const {
  std::ranges::stable_sort(
      edits, {}, [](const Edit& edit) { return std::pair(edit.span.begin, edit.span.end); });
  std::string text;
  const char* copied = tokens_.at(span.begin).text.begin();
  for (const auto& [replaced, replacement] : edits) {
    const char* const end = tokens_.at(replaced.end - 1).text.end();
    const char* const start = replaced.empty() ? end : tokens_[replaced.begin].text.begin();
    if (start < copied) Lost();
    Append({copied, start}, text);
    Append(replacement, text);
    copied = end;
  }
  Append({copied, tokens_.at(span.end - 1).text.end()}, text);
  return text;
}

std::string Syntax::Edited(std::vector<Edit> edits) const {
  return Edited({0, size()}, std::move(edits));
}

std::vector<const Tree*> Syntax::Selects() const {
  std::vector<const Tree*> selects;
  tree_.Walk([&](const Tree& node) {
    const Tree& from = node["from_table"]["type"];
    if (node["type"] == "SELECT_NODE" && from != "EMPTY" && from != "EXPRESSION_LIST") {
      selects.push_back(&node);
    }
    return node["class"].empty();
  });
  return selects;
}

size_t Syntax::TokenOf(const Tree& node) const {
  const Tree& location = node["query_location"];
  if (location.empty() || location.number() >= static_cast<double>(sql_.size())) Lost();
  const char* const start = sql_.data() + static_cast<size_t>(location.number());
  const auto token = std::ranges::lower_bound(tokens_, start, {},
                                              [](const Token& each) { return each.text.data(); });
  if (token == tokens_.end() || token->text.data() != start) Lost();
  return token - tokens_.begin();
}

size_t Syntax::FirstTokenOf(const Tree& node) const {
  const auto place = [](const Tree& each) {
    return each["query_location"].empty() ? HUGE_VAL : each["query_location"].number();
  };
  const Tree* first = &node;
  node.Walk([&](const Tree& each) {
    if (place(each) < place(*first)) first = &each;
    return true;
  });
  return TokenOf(*first);
}

size_t Syntax::KeywordBefore(const Tree& node, std::string_view keyword) const {
  for (size_t i = FirstTokenOf(node); i-- > 0; i = std::min(i, partners_[i])) {
    if (tokens_[i].Is(keyword)) return i;
  }
  Lost();
}

size_t Syntax::EndOfClause(size_t begin) const {
  size_t i = begin;
  for (; i < size() && !Closes(tokens_[i]); i = After(i)) {
    const bool is_keyword =
        tokens_[i].IsAnyOf({"from", "where", "group", "having", "window", "order", "limit",
                            "offset", "fetch", "for", "union", "intersect", "except"});
    if (is_keyword && !tokens_[i - 1].IsAnyOf({".", "as", "distinct", "within"})) break;
  }
  return i;
}

std::vector<std::string> Syntax::WithClausesAt(size_t index) const {
  std::vector<std::string> clauses;
  for (size_t start = index + 1; start-- > 0;) {
    const bool encloses = start == 0 || (Opens(tokens_[start - 1]) && partners_[start - 1] > index);
    if (!encloses || !tokens_[start].Is("with")) continue;
    // A WITH query sees those before it, and the main query sees all.
    size_t end = start;
    for (size_t i = start; i < index && After(i) <= index; i = After(i)) {
      if (!tokens_[i].Is("(") || !tokens_[i - 1].IsAnyOf({"as", "materialized"})) continue;
      end = After(i);
      if (!(*this)[end].Is(",")) break;
    }
    if (end > start) clauses.insert(clauses.begin(), Text({start, end}));
  }
  return clauses;
}

Block Syntax::Locate(const Tree& select) const {
  const size_t keyword = KeywordBefore(select["select_list"], "select");
  Block block{.node = &select, .with = WithClausesAt(keyword)};
  const auto clause_after = [&](size_t at, std::string_view word) {
    return (*this)[at].Is(word) ? Span{at + 1, EndOfClause(at + 1)} : Span{at, at};
  };
  block.list = clause_after(keyword, "select");
  block.from = clause_after(block.list.end, "from");
  block.where = clause_after(block.from.end, "where");
  const Tree again = Parse(Text({keyword, block.end()}));
  for (const char* part : {"select_list", "from_table", "where_clause"}) {
    if (!IsSame(select[part], again[part])) Lost();
  }
  return block;
}

void Syntax::Confirm(Piece expression) const {
  const Tree again = Parse(fmt::format("SELECT ({})", Text(expression.span)));
  if (!IsSame(*expression.node, again["select_list"].first(), true)) Lost();
}

Span Syntax::NameAt(const Tree& node) const {
  const size_t begin = TokenOf(node);
  size_t end = begin + 1;
  while ((*this)[end].Is(".") && (*this)[end + 1].is_name()) end += 2;
  const std::vector<Tree>& names = node["column_names"].children;
  const std::string& last = names.empty() ? node["table_name"].text : names.back().text;
  if (ToLower(NameOf(tokens_[end - 1])) != ToLower(last)) Lost();
  return {begin, end};
}

Span Syntax::CallAt(const Tree& node) const {
  const size_t name = TokenOf(node);
  if (!(*this)[name + 1].Is("(")) Lost();
  size_t end = After(name + 1);
  if ((*this)[end].Is("filter") && (*this)[end + 1].Is("(")) end = After(end + 1);
  Confirm({&node, {name, end}});
  return {name, end};
}

Piece Syntax::ConditionOf(const Tree& join) const {
  const size_t begin = KeywordBefore(join["condition"], "on") + 1;
  size_t end = begin;
  for (const size_t last = EndOfClause(begin); end < last; end = After(end)) {
    const bool is_call = (*this)[end + 1].Is("(");
    if (tokens_[end].IsAnyOf({",", "join", "inner", "cross", "full", "natural", "on", "using"}) ||
        (tokens_[end].IsAnyOf({"left", "right"}) && !is_call)) {
      break;
    }
  }
  const Piece condition{&join["condition"], {begin, end}};
  Confirm(condition);
  return condition;
}

std::vector<Span> Syntax::Split(Span span) const {
  std::vector<Span> parts{span};
  for (size_t i = span.begin; i < span.end; i = After(i)) {
    if (!tokens_[i].Is(",")) continue;
    parts.back().end = i;
    parts.push_back({i + 1, span.end});
  }
  return parts;
}

std::vector<Piece> Syntax::Items(const Block& block) const {
  Span list = block.list;
  if (tokens_[list.begin].IsAnyOf({"all", "distinct"})) ++list.begin;
  if (tokens_[list.begin].Is("on")) list.begin = After(list.begin + 1);
  const std::vector<Tree>& nodes = (*block.node)["select_list"].children;
  const std::vector<Span> spans = Split(list);
  if (spans.size() != nodes.size()) Lost();
  std::vector<Piece> items;
  for (size_t i = 0; i < spans.size(); ++i) {
    Span span = spans[i];
    if (!nodes[i]["alias"].empty()) span.end -= tokens_[span.end - 2].Is("as") ? 2 : 1;
    items.push_back({&nodes[i], span});
  }
  return items;
}

std::vector<Piece> Syntax::Conjuncts(Piece condition) const {
  std::vector<Piece> conjuncts;
  condition.node->Walk([&](const Tree& node) {
    const bool joins = node["type"] == "CONJUNCTION_AND" || node.key == "children";
    if (joins || node["class"].empty()) return joins;
    const size_t begin = conjuncts.empty() ? condition.span.begin : KeywordBefore(node, "and") + 1;
    if (!conjuncts.empty()) conjuncts.back().span.end = begin - 1;
    conjuncts.push_back({&node, {begin, condition.span.end}});
    return false;
  });
  for (Piece& conjunct : conjuncts) {
    auto& [begin, end] = conjunct.span;
    if (conjunct.span.empty()) Lost();
    while (partners_[begin] >= end) ++begin;
    while (partners_[end - 1] < begin) --end;
    const auto is_subquery = [&] { return tokens_[begin + 1].IsAnyOf({"select", "with"}); };
    for (; tokens_[begin].Is("(") && After(begin) == end && !is_subquery(); --end) ++begin;
    Confirm(conjunct);
  }
  return conjuncts;
}

std::optional<std::pair<Piece, Piece>> Syntax::Sides(Piece condition) const {
  const Tree& node = *condition.node;
  if (node["class"] != "COMPARISON" || node["type"] != "COMPARE_EQUAL") return std::nullopt;
  // DuckDB also makes an equality of `NOT a <> b`.
  for (size_t i = condition.span.begin; i < condition.span.end; i = After(i)) {
    if (!tokens_[i].Is("=") || i != TokenOf(node)) continue;
    const Piece left{&node["left"], {condition.span.begin, i}};
    const Piece right{&node["right"], {i + 1, condition.span.end}};
    Confirm(left);
    Confirm(right);
    return std::pair(left, right);
  }
  return std::nullopt;
}

std::string Syntax::FreshName(const std::string& stem, std::set<std::string>& taken) const {
  for (int number = 1;; ++number) {
    std::string name = fmt::format("{}_{}", stem, number);
    if (!names_.contains(name) && taken.insert(name).second) return name;
  }
}

std::vector<const Tree*> FindAll(const Tree& expression, std::string_view node_class) {
  std::vector<const Tree*> found;
  expression.Walk([&](const Tree& node) {
    if (node["class"] == node_class) found.push_back(&node);
    return node["class"] != node_class && node["class"] != "SUBQUERY";
  });
  return found;
}

bool Contains(const Tree& tree, std::string_view node_class) {
  return tree.Any([&](const Tree& node) { return node["class"] == node_class; });
}

}  // namespace caravan::health::rewrite
