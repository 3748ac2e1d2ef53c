#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "health/digest/digest.h"
#include "health/digest/leaders.h"

namespace caravan::health::digest {

struct Client {
  std::string_view user;
  std::string_view database;
  std::string_view application;
  std::string_view host;
};

/// Adds up costs by shape, by user and by client, in constant memory.
class Tally {
 public:
  explicit Tally(const Options& options) : options_(options) {}

  /// Returns the key of the statement's shape.
  uint64_t Add(std::string_view sql, const Client& client, const Cost& cost);
  /// For a statement that was added before.
  void AddMore(uint64_t shape, const Client& client, const Cost& cost);

  /// One of its calls ended with this SQLSTATE.
  void AddFailure(uint64_t shape, const Client& client, std::string_view state);

  /// Fills in the total and the rankings. `period` is the seconds covered, if that is known.
  void Finish(std::optional<double> period, Report& report);

 private:
  struct ShapeDetails {
    std::string text;
    bool is_catalog = false;
    int64_t misread = 0;  // Calls that failed before the server had made sense of their names.
    std::string last_error;
    std::string slowest;
  };
  struct Use {
    uint64_t shape = 0;
    uint64_t user = 0;
  };
  struct Poller {
    CatalogClient client;
    uint64_t example = 0;  // The most frequent of its shapes.
    int64_t example_calls = 0;
  };
  using ShapeEntry = Leaders<ShapeDetails>::Entry;

  void Charge(ShapeEntry* shape, const Client& client, const Cost& cost);
  [[nodiscard]] std::vector<Shape> Failing() const;
  static Shape Describe(const ShapeEntry& entry, const Cost& cost);

  const Options& options_;
  std::string shape_;  // Kept for its memory.
  Cost total_;
  Leaders<ShapeDetails> shapes_{8192};
  Leaders<std::string> users_{8192};
  Leaders<Use> uses_{32768};
  Leaders<Poller> catalog_clients_{4096};
};

}  // namespace caravan::health::digest
