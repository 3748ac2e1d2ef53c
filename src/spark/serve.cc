#include "spark/serve.h"

#include <fmt/format.h>

#include "core/error.h"
#include "spark/call.h"

namespace caravan::spark {
namespace {

/// The parser's own message would quote the line, which holds the password.
Json Parse(const std::string& line) {
  Json message = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (!message.is_object()) throw Error("this command is for the Spark connector's jar to run");
  return message;
}

/// A message may quote a user's bytes, which need not be UTF-8.
std::string Dump(const Json& message) {
  return message.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void Execute(Call& call) {
  warehouse::RunScript(*call.options.Open(call.job), call.request.at("sql"));
  call.Reply(Json::object());
}

void Answer(Channel& channel, Job& job) {
  Json request = Parse(channel.ReadLine());
  if (const std::string version = request.at("version"); version != CARAVAN_VERSION) {
    throw Error(fmt::format("the connector's jar is version {}, but this caravan is {}", version,
                            CARAVAN_VERSION),
                "install the same version on the driver and every executor, or ship its tarball "
                "with --archives");
  }
  const std::map<std::string, void (*)(Call&)> answers = {
      {"describe", Describe}, {"judge", Judge}, {"plan", Plan},   {"hold", Hold},
      {"read", Read},         {"stage", Stage}, {"write", Write}, {"execute", Execute}};
  const auto answer = answers.find(request.at("op"));
  if (answer == answers.end()) throw Error("there is no such request");
  Options options = Options::Parse(request.at("options"));
  if (request.value("detour", false)) options.access.route = "coordinator";
  Call call{channel, job, std::move(request), std::move(options)};
  answer->second(call);
}

}  // namespace

Json Call::Next() const { return Parse(channel.ReadLine()); }

void Call::Reply(Json reply) {
  const std::vector<std::string> notes = job.notes();
  for (; notes_sent < notes.size(); ++notes_sent) {
    reply["notes"].push_back(InSparksWords(notes[notes_sent]));
  }
  channel.WriteLine(Dump(reply));
}

void Call::ReplyDone(int64_t rows, const Route& route) {
  // A route is noted only if a quicker one was tried in vain, which later tasks can then skip.
  Reply({{"rows", rows},
         {"route", route.name},
         {"detour", route.name == "coordinator" && !job.notes().empty()}});
}

bool Serve(Job& job) {
  Channel channel(job);
  const auto fail = [&](const Error& error) {
    try {
      channel.WriteLine(
          Dump({{"error", InSparksWords(error.what())}, {"hint", InSparksWords(error.hint())}}));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): nobody is left to tell.
    }
    return false;
  };
  try {
    Answer(channel, job);
    return true;
  } catch (const Error& error) {
    return fail(error);
  } catch (const std::exception& error) {
    return fail(Error(error.what()));
  }
}

}  // namespace caravan::spark
