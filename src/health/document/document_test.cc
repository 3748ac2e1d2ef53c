#include "health/document/document.h"

#include <gmock/gmock.h>

namespace caravan::document {
namespace {

using testing::HasSubstr;
using testing::Not;

Document FilledWith(const std::string& text) {
  return {text,
          text,
          {{text,
            {text},
            {Heading{text, {text}}, Paragraph{text, text}, Code{text},
             Table{{{text}, {text, Table::Style::kCode}}, {{text, text}}},
             BarChart{text, {{text, 1, text}}, {text}}}}}};
}

TEST(Document, KeepsTextOutOfTheMarkupOfAPage) {
  const std::string page = ToHtml(FilledWith(R"(</pre><script x="&">)"));
  EXPECT_THAT(page, Not(HasSubstr("<script")));
  EXPECT_THAT(page, HasSubstr("&lt;/pre&gt;&lt;script x=&quot;&amp;&quot;&gt;"));
}

TEST(Document, LetsNoTextSteerATerminal) {
  const Document document = FilledWith("a\x1b[2J\xc2\x9b\xff\xe2\x80\xaez");
  for (const auto render : {ToText, ToMarkdown, ToHtml}) {
    EXPECT_THAT(render(document), HasSubstr("2J\uFFFD\uFFFD\uFFFDz"));
    EXPECT_THAT(render(document), Not(HasSubstr("\x1b")));
  }
}

TEST(Document, EscapesMarkdownOnlyWhereItMust) {
  const Document document{
      .title = "order_lines *x* _y_",
      .sections = {{.blocks = {Paragraph{"1. [a](http://b) <i>\n# c"}, Code{"```\nx"},
                               Table{{{"a", Table::Style::kCode}}, {{"x || y"}, {"f(*)"}}}}}}};
  EXPECT_EQ(ToMarkdown(document), R"(# order_lines \*x\* \_y\_

1\. \[a\](http\://b) \<i\> \# c

````sql
```
x
````

| a |
|---|
| x \|\| y |
| `f(*)` |
)");
}

TEST(Document, AlignsTablesAndBarsInATerminal) {
  const Document document{
      .title = "Sizes",
      .sections = {{"Tables",
                    {"warning"},
                    {Table{{{"Name"}, {"Rows", Table::Style::kNumber}}, {{"größe", "7"}}},
                     BarChart{.bars = {{"a", 32, "32"}, {"bb", 1.5, "1.5"}, {"c", 0, "0"}}}}}}};
  EXPECT_EQ(ToText(document), R"(Sizes

[warning] Tables
  Name   Rows
  größe     7

    a   ████████████████████████████████ 32
    bb  █▌ 1.5
    c   0
)");
}

}  // namespace
}  // namespace caravan::document
