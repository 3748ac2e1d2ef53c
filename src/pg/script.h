#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace caravan::pg {

/// Cuts SQL at the semicolons that are outside quotes, comments, brackets and a function's BEGIN
/// ATOMIC. Statements that are blank are left out.
std::vector<std::string> SplitScript(std::string_view sql);

struct Word {
  std::string text;  // In lower case.
  size_t at = 0;
};

/// The keywords and bare names that are outside quotes, comments and brackets.
std::vector<Word> OuterWords(std::string_view sql);

/// Whether `word`, in lower case, is anywhere outside quotes and comments.
bool HasWord(std::string_view sql, std::string_view word);

/// Where an outer word is `first`, and the next `second` if that is given; npos if nowhere.
size_t FindOuterWords(std::string_view sql, std::string_view first, std::string_view second = {});

}  // namespace caravan::pg
