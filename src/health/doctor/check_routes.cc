#include "health/doctor/checks.h"
#include "health/doctor/exam.h"
#include "warehouse/citus/shards.h"
#include "warehouse/greenplum/routes.h"

namespace caravan::health::doctor {
namespace {

/// `obstacle` is empty if the route works.
void Describe(Exam& exam, const std::string& object, const std::string& obstacle) {
  constexpr std::string_view kGrant = "needs ALTER ROLE";
  Finding finding{.object = object,
                  .evidence = "It works from this machine and role.",
                  .fix = "None is needed."};
  if (!obstacle.empty()) {
    finding.evidence = "It does not work: it " + obstacle;
    finding.fix = obstacle.starts_with(kGrant)
                      ? obstacle.substr(obstacle.find("ALTER")) + ';'
                      : "See to that, unless another parallel route works.";
    finding.weight = 1;
  }
  exam.Find(finding);
}

}  // namespace

void CheckRoutes(Exam& exam) {
  pg::Connection& session = exam.server.connection;
  if (exam.server.is_greenplum()) {
    const Options& options = exam.options;
    greenplum::Routes routes(greenplum::Cluster::Of(session), session,
                             {.listen = options.listen,
                              .advertise = options.advertise,
                              .tls_folder = options.tls_folder,
                              .allow_plaintext = options.allow_plaintext},
                             exam.job);
    Describe(exam, "gpfdist (export)", routes.Obstacle(greenplum::kGpfdist, {.loading = false}));
    Describe(exam, "gpfdist (load)", routes.Obstacle(greenplum::kGpfdist, {.loading = true}));
    Describe(exam, "segments", routes.Obstacle(greenplum::kSegments, {.loading = true}));
  } else if (exam.server.is_citus()) {
    Describe(exam, "shards", citus::Workers(session.address(), exam.job).Obstacle());
  }
  Describe(exam, exam.server.kind == Kind::kPostgres ? "copy" : "coordinator", "");
}

}  // namespace caravan::health::doctor
