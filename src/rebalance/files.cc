#include "rebalance/files.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/units.h"
#include "storage/input.h"
#include "storage/storage.h"

namespace caravan::rebalance {
namespace {

constexpr int64_t kMostBytes = 256 << 20;

std::string ReadWhole(const storage::Entry& file, Job& job) {
  if (file.shape == storage::Shape::kNothing) throw Error("there is no such file");
  if (file.shape == storage::Shape::kFolder) throw Error("it is a folder");
  const auto stream = storage::OpenStream(file, job.stop_token());
  std::string text;
  while (file.size <= kMostBytes && std::ssize(text) <= kMostBytes) {
    const auto part = Unwrap(stream->Read(1 << 20));
    if (part->size() == 0) return text;
    text += std::string_view(*part);
  }
  throw Error("it is over " + Bytes(kMostBytes));
}

void Put(storage::Staging& staging, const std::string& name, std::string text) {
  const auto output = staging.Create(name);
  output->Write({arrow::Buffer::FromString(std::move(text))});
  output->Close();
}

}  // namespace

AnyCluster ReadClusterFile(const std::string& path, Job& job) {
  const storage::Entry file = storage::Inspect(path, job.stop_token());
  try {
    return ParseCluster(ReadWhole(file, job), job);
  } catch (const Error& error) {
    throw Error(error.kind(), fmt::format("cannot read {}: {}", file.label(), error.what()),
                error.hint());
  }
}

void WriteClusterFile(const std::string& path, const AnyCluster& cluster, Job& job) {
  const storage::Entry old = storage::Inspect(path, job.stop_token());
  if (old.shape == storage::Shape::kFile && old.size > 0) {
    try {
      Job silent;
      ParseCluster(ReadWhole(old, job), silent);
    } catch (const Error&) {
      throw Error(fmt::format("{} exists, and does not hold a cluster", path),
                  "export to another file");
    }
  }
  const auto staging =
      old.shape == storage::Shape::kStream
          ? storage::PassThrough(path, job.stop_token())
          : storage::StageFile(path, storage::IfExists::kReplace, job.stop_token());
  Put(*staging, "", FormatCluster(cluster));
  staging->Publish();
}

std::string DescribeSteps(const std::vector<Step>& steps) {
  std::string text =
      "Run these on the coordinator, in the folder of their input files. A step that fails over "
      "first\n"
      "checks that every segment is up and in sync; if it stops there, see `gpstate -e`.\n";
  for (int number = 1; const Step& step : steps) {
    text += fmt::format("\n{}. {}", number++, step.title);
    text += step.moves.empty() ? "\n"
                               : fmt::format(" ({})\n", Count(std::ssize(step.moves), "segment"));
    text += fmt::format("     {}\n", fmt::join(step.commands, " &&\n     "));
  }
  return text;
}

void WriteStepFolder(const std::string& path, const std::vector<Step>& steps, Job& job) {
  const storage::Entry old = storage::Inspect(path, job.stop_token());
  if (old.shape != storage::Shape::kNothing &&
      (old.shape != storage::Shape::kFolder || !storage::List(path, job.stop_token()).empty())) {
    throw Error(fmt::format("{} exists", path),
                "name a new folder, so that two plans' files are never mixed");
  }
  const auto staging = storage::StageFolder(path, storage::IfExists::kRefuse, job.stop_token());
  Put(*staging, "steps.txt", steps.empty() ? "Nothing to move.\n" : DescribeSteps(steps));
  for (const Step& step : steps) {
    if (!step.file.empty()) Put(*staging, step.file, step.input);
  }
  staging->Publish();
}

}  // namespace caravan::rebalance
