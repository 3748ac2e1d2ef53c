#pragma once

#include <string>

namespace caravan::document {

/// As Duration(), but short times keep their digits: `0.42ms`, `85ms`, `1.25s`.
std::string Seconds(double seconds);

/// `37%`, `<1%`
std::string Percent(double part, double whole);

}  // namespace caravan::document
