#include "copy/segment_runner.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "copy/segment_jobs.h"
#include "core/pump.h"

namespace caravan::copy {
namespace {

/// Linux takes 128 KiB in one argument, and the server adds its statement and more to the command.
constexpr size_t kLongestWord = 100 << 10;
constexpr std::string_view kNoProgram = "caravan-is-missing";
constexpr const char* kLeaveItOut = "leave it out, and the rows pass through this machine";

/// It goes into a shell's command as it is.
std::string ChooseProgram(const std::string& given) {
  std::string program =
      given.empty() ? std::filesystem::read_symlink("/proc/self/exe").string() : given;
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("/._+-").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (program.starts_with('/') && std::ranges::all_of(program, is_plain)) return program;
  throw Error(ErrorKind::kUsage, fmt::format("the segments cannot be given {}", Excerpt(program)),
              "--segment-program takes an absolute path of letters, digits and / . _ + -");
}

}  // namespace

SegmentRunner::SegmentRunner(const std::string& program, const Job& job)
    : program_(ChooseProgram(program)), job_(job) {}

void SegmentRunner::Refuse(std::string_view what) {
  throw Error(ErrorKind::kUsage, fmt::format("--on-segments {}", what), kLeaveItOut);
}

void SegmentRunner::RequireTaken(const Route& route) {
  if (route.name != "segments") Refuse("is for Greenplum, which this database is not");
}

Limits SegmentRunner::LimitsOfEach(const warehouse::Segments& segments) const {
  const Limits& limits = job_.limits();
  // A host runs many segments.
  return {.jobs = 1,
          .memory = limits.memory / 2,
          .max_rate = (limits.max_rate + segments.count - 1) / segments.count};
}

int64_t SegmentRunner::Run(const warehouse::Segments& segments, const std::string& label,
                           std::string_view verb, std::string_view job) const {
  const std::string word = ToWord(job);
  if (word.size() > kLongestWord) {
    throw Error(fmt::format("{} has too many columns, or too long names, for --on-segments", label),
                kLeaveItOut);
  }
  try {
    // The server's own libraries are not for Caravan.
    return segments.run(fmt::format(
        "test -x {0} || {{ echo {1}$? >&2; exit 1; }}; unset LD_LIBRARY_PATH; {0} segment {2} {3}",
        program_, kNoProgram, verb, word));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kFailed) throw;
    const std::string message = error.what();
    if (const auto own = FindPackedError(message)) throw Error(*own);
    // The server may quote the command too, where no number follows the word.
    if (message.find(fmt::format("{}1", kNoProgram)) != std::string::npos) {
      throw Error(fmt::format("a segment's host has no program {} that the server's user may run",
                              program_),
                  "install Caravan there on every host, or name it with --segment-program");
    }
    const std::string cause = message.substr(0, message.find("\nCommand: "));
    if (dynamic_cast<const Unreadable*>(&error) != nullptr) throw Unreadable(cause, error.hint());
    throw Error(cause, error.hint());
  }
}

}  // namespace caravan::copy
