// The program that libFuzzer drives. It leaves options with two dashes to us:
//
//   fuzz --sow=FOLDER                          writes each target's seeds to FOLDER/NAME/
//   fuzz --target=NAME [-OPTION...] PATH...    fuzzes from a folder, or runs some files

#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "core/names.h"
#include "fuzz/mutation.h"
#include "fuzz/target.h"

namespace {

using caravan::fuzz::Target;

const Target* chosen = nullptr;

void Sow(const Target& target, const std::filesystem::path& folder) {
  std::filesystem::create_directories(folder);
  for (size_t i = 0; i < target.seeds.size(); ++i) {
    std::ofstream(folder / fmt::format("seed-{}", i)) << target.seeds[i];
  }
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  setenv("ARROW_DEFAULT_MEMORY_POOL", "system", 1);  // The only one that the sanitizer sees into.
  static const std::vector<Target> kTargets = caravan::fuzz::Targets();
  std::string_view value = *argc > 1 ? (*argv)[1] : "";
  const std::string_view option = caravan::TakeUntil(value, "=");
  for (const Target& target : kTargets) {
    if (option == "--sow") Sow(target, std::filesystem::path(value) / target.name);
    if (option == "--target" && value == target.name) chosen = &target;
  }
  if (chosen != nullptr) return 0;
  if (option == "--sow") std::exit(0);
  fmt::print(stderr, "usage: fuzz --sow=FOLDER, or fuzz --target=NAME [-OPTION...] PATH...\n");
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  std::ignore = chosen->Accepts({data, size});
  return 0;
}

extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t room);

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t room, unsigned seed) {
  if (seed % 4 != 0) return LLVMFuzzerMutate(data, size, room);
  std::minstd_rand random(seed);
  return caravan::fuzz::Mutate({data, size}, chosen->seeds, random).copy(data, room);
}
