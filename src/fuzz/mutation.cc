#include "fuzz/mutation.h"

#include <algorithm>
#include <array>

namespace caravan::fuzz {
namespace {

// Arithmetic goes wrong at these, and changing a byte at a time seldom comes upon them.
constexpr std::array kNumbers = {"0",
                                 "-1",
                                 "1e99",
                                 "32768",
                                 "2147483647",
                                 "-2147483648",
                                 "9223372036854775807",
                                 "-9223372036854775808"};
constexpr std::array kWords = {"\x7f\xff\xff\xff", "\xff\xff\xff\xff", "\x80"};

}  // namespace

std::string Mutate(std::string input, const std::vector<std::string>& seeds,
                   std::minstd_rand& random) {
  constexpr const char* kDigits = "0123456789";
  const auto below = [&](size_t limit) { return random() % limit; };
  for (size_t edits = 1 + below(3); edits > 0; --edits) {
    const size_t at = below(input.size() + 1);
    const size_t number = std::min(input.find_first_of(kDigits, at), input.size());
    const std::string& donor = seeds[below(seeds.size())];
    switch (below(6)) {
      case 0:
        input.replace(number, input.find_first_not_of(kDigits, number) - number,
                      kNumbers[below(kNumbers.size())]);
        break;
      case 1: {
        const std::string_view word = kWords[below(kWords.size())];
        input.replace(at, word.size(), word);
        break;
      }
      case 2:
        input.erase(at, size_t{1} << below(7));
        break;
      case 3:
        input.insert(at, donor, below(donor.size()), size_t{1} << below(7));
        break;
      default:
        input.replace(at, 1, 1, static_cast<char>(below(256)));
    }
  }
  return input;
}

}  // namespace caravan::fuzz
