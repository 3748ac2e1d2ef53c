#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/sink.h"

namespace caravan::postgres {

/// The Sink of one table. It readies the table, has a route's own Sink do the loading, and
/// finishes the table.
class TableSink final : public Sink {
 public:
  struct Loading {
    std::unique_ptr<Sink> loader;
    std::vector<size_t> columns;  // Of the batches, those that the loader takes.
  };

  TableSink(std::string label, Route route, std::function<Loading()> start,
            std::function<void(const Staged&)> finish);

  [[nodiscard]] std::string label() const override { return label_; }
  [[nodiscard]] Route route() const override { return route_; }
  void Start() override;
  [[nodiscard]] bool TakesRaw(const Table& rows) const override {
    return loading_.loader->TakesRaw(rows);
  }
  std::unique_ptr<Writer> OpenWriter() override;
  Staged Finish() override;

 private:
  std::string label_;
  Route route_;
  std::function<Loading()> start_;
  std::function<void(const Staged&)> finish_;
  Loading loading_;
};

}  // namespace caravan::postgres
