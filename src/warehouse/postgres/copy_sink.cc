#include "warehouse/postgres/copy_sink.h"

#include <fmt/format.h>

#include <algorithm>

#include "warehouse/postgres/copy_channel.h"
#include "warehouse/postgres/hidden.h"

namespace caravan::postgres {
namespace {

class CopySink final : public Sink {
 public:
  CopySink(Load load, Job& job) : load_(std::move(load)), job_(job) {
    if (load_.session) {
      shared_ = std::make_shared<CopyChannel>(load_.session, load_.relation, load_, job_);
    }
  }

  [[nodiscard]] std::string label() const override { return load_.label; }

  [[nodiscard]] bool TakesRaw(const Table& rows) const override {
    return !load_.as_text && !job_.keeps_rejects() &&
           std::ranges::equal(rows.columns, load_.columns, {}, &Column::base_type,
                              &Column::base_type);
  }

  std::unique_ptr<Writer> OpenWriter() override { return std::make_unique<CopyWriter>(*this); }

  Staged Finish() override {
    pg::Conformer conformer = MakeConformer();
    if (shared_) stored_ += shared_->Close(conformer);
    return {.rows = stored_, .rejected = rejected_};
  }

 private:
  class CopyWriter final : public Writer {
   public:
    explicit CopyWriter(CopySink& sink)
        : sink_(sink),
          conformer_(sink.MakeConformer()),
          encoder_(pg::TypesOf(sink.load_.columns)),
          channel_(sink.shared_) {}

    void Write(const Batch& batch) override {
      const Load& load = sink_.load_;
      if (!channel_) {
        channel_ =
            std::make_shared<CopyChannel>(load.pool->Acquire(), load.relation, load, sink_.job_);
      }
      channel_->Send(batch.raw.empty() ? conformer_.Conform(batch) : batch, encoder_, conformer_);
    }

    /// A thread that waits for a session of the source must hold none of the target, or a server
    /// that gives few of them would leave two threads waiting for each other.
    void EndSlice() override {
      if (channel_ != sink_.shared_) {
        sink_.stored_ += std::exchange(channel_, nullptr)->Close(conformer_);
      }
    }

    void Close() override { sink_.rejected_ += conformer_.rejected(); }

   private:
    CopySink& sink_;
    pg::Conformer conformer_;
    pg::CopyEncoder encoder_;
    std::shared_ptr<CopyChannel> channel_;
  };

  pg::Conformer MakeConformer() {
    return {load_.columns, pg::Conformer::Goal::kBaseType, job_, load_.hint};
  }

  Load load_;
  Job& job_;
  std::shared_ptr<CopyChannel> shared_;
  std::atomic<int64_t> stored_ = 0;
  std::atomic<int64_t> rejected_ = 0;
};

}  // namespace

void ThrowRefused(const Load& load, const pg::ServerError& error) {
  const size_t column = error.context().rfind(", column ");
  throw Error(fmt::format("cannot load {}{}: {}", load.label,
                          column == std::string::npos ? "" : error.context().substr(column, 200),
                          Unhide(error.what(), load.label)),
              error.is_about_data()
                  ? "--route coordinator names the line, and lets --rejects set it aside"
                  : error.hint());
}

std::unique_ptr<Sink> OpenCopySink(Load load, Job& job) {
  return std::make_unique<CopySink>(std::move(load), job);
}

}  // namespace caravan::postgres
