#pragma once

#include <map>
#include <stdexcept>
#include <string>

#include "core/names.h"
#include "fuzz/target.h"
#include "storage/folder.h"

namespace caravan::fuzz {

/// A folder that can only be read. Its text has each file's name on a line, then its bytes, and
/// then an empty line.
class TextFolder final : public storage::Folder {
 public:
  explicit TextFolder(std::string_view text) {
    for (std::string_view file : Split(text, "\n\n")) {
      const std::string name(TakeUntil(file, "\n"));
      files[name] = file;
    }
  }

  std::map<std::string, std::string> files;

  [[nodiscard]] std::string label() const override { return "folder"; }
  [[nodiscard]] bool is_remote() const override { return false; }

  std::optional<int64_t> Size(const std::string& name) override {
    return files.contains(name) ? std::optional(std::ssize(files[name])) : std::nullopt;
  }
  std::optional<std::string> Read(const std::string& name) override {
    return files.contains(name) ? std::optional(files[name]) : std::nullopt;
  }
  std::vector<Listed> List(const std::string& prefix, const std::string& after) override {
    std::vector<Listed> listed;
    for (const auto& [name, bytes] : files) {
      if (name.starts_with(prefix) && name > after) listed.push_back({name, std::ssize(bytes)});
    }
    return listed;
  }

  std::shared_ptr<arrow::io::RandomAccessFile> Fetch(const std::string&) override { Refuse(); }
  bool Create(const std::string&, std::string_view) override { Refuse(); }
  bool CreateLarge(const std::string&, const std::function<void(storage::Output&)>&) override {
    Refuse();
  }
  void Overwrite(const std::string&, std::string_view) override { Refuse(); }
  std::unique_ptr<storage::Output> Write(const std::string&) override { Refuse(); }
  void Flush() override { Refuse(); }
  void Remove(const std::string&) override { Refuse(); }

 private:
  [[noreturn]] static void Refuse() { throw std::logic_error("reading a log does more than read"); }
};

}  // namespace caravan::fuzz
