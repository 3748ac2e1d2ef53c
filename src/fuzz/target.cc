#include "fuzz/target.h"

#include <arrow/util/io_util.h>

#include <algorithm>
#include <stdexcept>

#include "core/error.h"
#include "core/names.h"

namespace caravan::fuzz {

bool Target::Accepts(std::string_view input) const {
  try {
    parse(input);
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::vector<Target> Targets() {
  return {Values(),      CopyText(),   CopyBinary(),      HeapPage(),
          Csv(),         Pgoutput(),   Gpfdist(),         ApiRequests(),
          Debezium(),    GoldenGate(), ArchiveMessages(), StoreLog(),
          Definitions(), DeltaLog(),   ServerLog(),       Sql()};
}

void Require(bool is_kept, std::string_view promise) {
  if (!is_kept) throw std::logic_error("it is not so that " + std::string(promise));
}

std::vector<std::string_view> Split(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) pieces.push_back(TakeUntil(text, separator));
  return pieces;
}

std::string ScratchPath(std::string_view name) {
  static const auto kFolder = Unwrap(arrow::internal::TemporaryDir::Make("caravan-fuzz-"));
  return kFolder->path().ToString().append(name);
}

}  // namespace caravan::fuzz
