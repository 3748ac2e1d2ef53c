#include "store/layout.h"

#include <fmt/format.h>

#include <charconv>

namespace caravan::store {

std::string Numbered(std::string_view folder, Version version) {
  return fmt::format("{}{:020}.json", folder, version);
}

std::vector<Version> ListNumbered(storage::Folder& store, std::string_view folder, Version first) {
  std::vector<Version> numbers;
  for (const auto& [name, bytes] :
       store.List(std::string(folder), first > 0 ? Numbered(folder, first - 1) : "")) {
    Version number = 0;
    std::from_chars(name.data() + folder.size(), name.data() + name.size(), number);
    if (name == Numbered(folder, number)) numbers.push_back(number);
  }
  return numbers;
}

std::string_view AuthorOf(std::string_view path) {
  constexpr size_t kIdDigits = 16;
  const std::string_view folder = kDataFolder;
  const bool is_ours =
      path.starts_with(folder) && path.find("..") == std::string_view::npos &&
      path.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789/.-") == std::string_view::npos &&
      path.find_first_not_of("0123456789abcdef", folder.size()) == folder.size() + kIdDigits;
  return is_ours ? path.substr(folder.size(), kIdDigits) : "";
}

std::string Locate(const storage::Folder& store, std::string_view path) {
  const std::string root = store.label();
  return fmt::format("{}{}{}", root, root.ends_with('/') ? "" : "/", path);
}

}  // namespace caravan::store
