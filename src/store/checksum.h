#pragma once

#include <memory>
#include <string>
#include <string_view>

struct XXH3_state_s;

namespace caravan::store {

/// XXH3's 128 bits, as 32 hex digits: what `xxhsum -H2` prints.
class Checksum {
 public:
  Checksum();

  void Add(std::string_view bytes);
  [[nodiscard]] std::string hex() const;

  static std::string Of(std::string_view bytes);

 private:
  struct Free {
    void operator()(XXH3_state_s* state) const noexcept;
  };
  std::unique_ptr<XXH3_state_s, Free> state_;
};

}  // namespace caravan::store
