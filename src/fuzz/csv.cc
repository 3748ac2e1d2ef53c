// An input's first line is a dialect: the delimiter, the quote, the escape, `p` if fields are
// padded, and the text for NULL. Records follow.

#include "core/names.h"
#include "files/read/csv_tokenizer.h"
#include "fuzz/target.h"

namespace caravan::fuzz {
namespace {

void Parse(std::string_view input) {
  const std::string_view marks = TakeUntil(input, "\n");
  // Any delimiter may be given, but quotes and escapes are only ever those that are sniffed.
  if (marks.size() < 4 || marks.find_first_not_of("\"'\\\xff", 1) < 3 || marks[0] == marks[1] ||
      marks[0] == '\r') {
    return;
  }
  const files::Dialect dialect{marks[0], marks[1], marks[2], marks[3] == 'p',
                               std::string(marks.substr(4))};
  std::vector<char> padded(input.size() + 1 + files::Chunk::kPadding);
  padded[input.copy(padded.data(), input.size())] = '\n';
  const std::string_view text(padded.data(), input.size() + 1);

  pg::Cells unescaped;
  files::CsvTokenizer tokenizer({.text = text}, dialect, unescaped);
  size_t start = 0;
  size_t whole = 0;
  int64_t line = 1;
  for (files::Record record; tokenizer.Next(record); start = tokenizer.offset()) {
    Require(record.line == line, "a record knows its line");
    line += files::CountLineBreaks(text.substr(start, tokenizer.offset() - start));
    if (record.fault != files::Record::Fault::kUnclosedQuote) whole = tokenizer.offset();
  }
  Require(start == text.size(), "every byte is in a record");
  Require(files::WholeRecords(text, dialect) == whole, "text is cut only between records");
}

}  // namespace

Target Csv() {
  return {
      "csv",
      Parse,
      {",\"\"-\nid,name\r\n1,\"a \"\"b\"\"\nc\"\r\n2,5\" disk\r3, \"x\" ,\n",
       ";'\\pNA\n 1 ; NA ;'it\\'s\\\\';'text' after\n'never closed\n",
       " \"\"-\\N\na \\N \"a field that is longer than one block of sixty-four bytes, by a few\""}};
}

}  // namespace caravan::fuzz
