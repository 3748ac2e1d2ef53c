#include "health/doctor/sessions.h"

#include "health/doctor/exam.h"
#include "health/observe/statement.h"

namespace caravan::health::doctor {

std::string QueryOf(const Session& session) { return WithoutLiterals(session.query); }

std::string Describe(const Session& session) {
  return fmt::format("It is{}{}{}{}, and {}: {}", Clause(" {}", session.role),
                     Clause(" in {}", session.database), Clause(" from {}", session.client),
                     Clause(" with {}", session.application),
                     session.is_active() ? "runs" : "last ran", QueryOf(session));
}

std::string HowToEnd(const Session& session) {
  if (session.is_system) return "Wait for it, as it is the server's own work.";
  if (session.is_caravan()) return "Let it finish, or stop the caravan command that it belongs to.";
  // A cancel does not reach a process that waits for its client.
  const bool cancels = session.is_active() && !session.is_sending;
  return ToRunOn(session.node, session.IfUnchangedSql(cancels ? "pg_cancel_backend(pid)"
                                                              : "pg_terminate_backend(pid)") +
                                   ';');
}

}  // namespace caravan::health::doctor
