#pragma once

#include <random>
#include <string>
#include <vector>

namespace caravan::fuzz {

/// `input` after a few blind edits, some of which bring in pieces of the `seeds`.
std::string Mutate(std::string input, const std::vector<std::string>& seeds,
                   std::minstd_rand& random);

}  // namespace caravan::fuzz
