#include "files/read/csv_tokenizer.h"

#include <gmock/gmock.h>

#include <random>

namespace caravan::files {
namespace {

using ::testing::ElementsAreArray;

/// Each record as `line:field|field`, with ~ for NULL and ! after a fault.
std::vector<std::string> Tokenize(std::string text, const Dialect& dialect = {}) {
  const size_t size = text.size();
  text.append(Chunk::kPadding, '\0');
  pg::Cells unescaped;
  CsvTokenizer tokenizer({.text = {text.data(), size}}, dialect, unescaped);
  std::vector<std::string> records;
  for (Record record; tokenizer.Next(record);) {
    std::string shown = std::to_string(record.line) + ":";
    for (const pg::Cell field : record.fields) shown.append(pg::IsNull(field) ? "~" : field) += '|';
    shown.pop_back();
    records.push_back(record.fault == Record::Fault::kNone ? shown : shown + "!");
  }
  return records;
}

TEST(CsvTokenizer, SplitsRecordsAndCountsLines) {
  struct Case {
    std::string why, text;
    std::vector<std::string> records;
  };
  const Case cases[] = {
      {"NULL and '' differ", ",\"\"\n", {"1:~|"}},
      {"any line ending", "a\r\nb\rc\n", {"1:a", "2:b", "3:c"}},
      {"breaks in quotes count", "\"a\r\nb\",c\nd\n", {"1:a\r\nb|c", "3:d"}},
      {"a doubled quote", "\"\"\"a\"\"\"\n", {"1:\"a\""}},
      {"a quote inside a field is text", "5\" disk,b\n", {"1:5\" disk|b"}},
      {"spaces round quotes", "a, \"b,c\" ,d\n", {"1:a|b,c|d"}},
      {"text after the closing quote", "\"a\"b,c\nd\n", {"1:a|c!", "2:d"}},
      {"no closing quote", "a,\"b\nc\n", {"1:a|~!"}},
  };
  for (const auto& [why, text, records] : cases) {
    EXPECT_THAT(Tokenize(text), ElementsAreArray(records)) << why;
  }
}

TEST(CsvTokenizer, TakesBackslashEscapesAndANullMarker) {
  EXPECT_THAT(Tokenize("\"a\\\"b\\\\\",NA,\"NA\",\n", {.escape = '\\', .null = "NA"}),
              ElementsAreArray({"1:a\"b\\|~|NA|"}));
}

TEST(WholeRecords, CutsOnlyWhereTheTokenizerEndsARecord) {
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed): the cases must repeat.
  constexpr std::string_view kAlphabet = "aaa ,,\"\"\\\n";
  for (int round = 0; round < 3000; ++round) {
    const Dialect dialect{.escape = round % 2 == 0 ? '"' : '\\'};
    std::string text;
    for (size_t left = random() % 150; left > 0; --left) {
      text += kAlphabet[random() % kAlphabet.size()];
    }
    text += '\n';
    const size_t size = text.size();
    const size_t prefix = random() % (size + 1);
    text.append(Chunk::kPadding, '\0');

    pg::Cells unescaped;
    CsvTokenizer tokenizer({.text = {text.data(), size}}, dialect, unescaped);
    size_t last_end = 0;
    for (Record record; tokenizer.Next(record) && tokenizer.offset() <= prefix;) {
      if (record.fault != Record::Fault::kUnclosedQuote) last_end = tokenizer.offset();
    }
    ASSERT_EQ(WholeRecords({text.data(), prefix}, dialect), last_end) << text.substr(0, prefix);
  }
}

}  // namespace
}  // namespace caravan::files
