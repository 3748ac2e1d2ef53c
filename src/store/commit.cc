#include "store/commit.h"

namespace caravan::store {

std::vector<File> Entry::files() const {
  std::vector<File> all;
  for (const Part& part : parts) all.insert(all.end(), part.files.begin(), part.files.end());
  for (const Changes& set : changes) all.insert(all.end(), set.files.begin(), set.files.end());
  return all;
}

std::vector<const Entry*> Commit::all_entries() const {
  std::vector<const Entry*> all;
  all.reserve(entries.size() + rebases.size());
  for (const Entry& entry : entries) all.push_back(&entry);
  for (const Rebase& rebase : rebases) all.push_back(&rebase.base);
  return all;
}

std::vector<std::string> Commit::paths() const {
  std::vector<std::string> all;
  for (const Entry* entry : all_entries()) {
    for (File& file : entry->files()) all.push_back(std::move(file.path));
    all.push_back(entry->definition.path);
  }
  for (const auto& [name, blob] : schemas) all.push_back(blob.path);
  std::erase(all, "");
  return all;
}

}  // namespace caravan::store
