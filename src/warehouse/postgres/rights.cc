#include "warehouse/postgres/rights.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "warehouse/postgres/catalog.h"

namespace caravan::postgres {
namespace {

using Grant = Rights::Grant;

constexpr const char* kAll = "ALL";

/// Gives an OID, its owner, a column or '', acldefault()'s letter and an ACL.
std::string_view SubjectsSql(RightsOf what) {
  switch (what) {
    case RightsOf::kRelations:
      return R"(
        SELECT oid, relowner, '', CASE relkind WHEN 'S' THEN 's' ELSE 'r' END, relacl
        FROM pg_class WHERE oid = ANY($1::oid[])
        UNION ALL
        SELECT attrelid, 0, attname::text, 'r', attacl FROM pg_attribute
        WHERE attrelid = ANY($1::oid[]) AND attacl IS NOT NULL AND NOT attisdropped)";
    case RightsOf::kFunctions:
      return "SELECT oid, proowner, ''::text, 'f'::text, proacl FROM pg_proc "
             "WHERE oid = ANY($1::oid[])";
    case RightsOf::kTypes:
      return "SELECT oid, typowner, ''::text, 'T'::text, typacl FROM pg_type "
             "WHERE oid = ANY($1::oid[])";
    case RightsOf::kCollations:
      return "SELECT oid, collowner, ''::text, 'T'::text, NULL::aclitem[] FROM pg_collation "
             "WHERE oid = ANY($1::oid[])";
    case RightsOf::kSchemas:
      return "SELECT oid, nspowner, ''::text, 'n'::text, nspacl FROM pg_namespace "
             "WHERE oid = ANY($1::oid[])";
  }
  return "";
}

bool StartsOpen(std::string_view keyword) {
  return keyword == "FUNCTION" || keyword == "PROCEDURE" || keyword == "TYPE" ||
         keyword == "DOMAIN";
}

std::vector<Grant> GrantsOf(const Rights& rights, std::string_view keyword) {
  if (rights.grants) return *rights.grants;
  if (StartsOpen(keyword)) return {{"", kAll}, {rights.owner, kAll}};
  return {{rights.owner, kAll}};
}

bool OwnerHasAll(const Rights& rights) {
  return !rights.grants || std::ranges::any_of(*rights.grants, [&](const Grant& grant) {
    return grant.role == rights.owner && grant.privileges == kAll;
  });
}

std::string RoleSql(const std::string& role) { return role.empty() ? "PUBLIC" : QuoteName(role); }

std::string RevokeSql(const std::string& on, const std::set<std::string>& roles) {
  return fmt::format("REVOKE ALL ON {} FROM {} CASCADE", on,
                     fmt::join(std::views::transform(roles, RoleSql), ", "));
}

/// Empty if the server has none of the privileges.
std::string PrivilegesSql(const Grant& grant, int version) {
  std::vector<std::string> privileges;
  for (const std::string& privilege : ParseNameList(grant.privileges)) {
    if (privilege == "MAINTAIN" && version < 170000) continue;
    privileges.push_back(privilege +
                         (grant.column.empty() ? "" : " (" + QuoteName(grant.column) + ")"));
  }
  return fmt::to_string(fmt::join(privileges, ", "));
}

}  // namespace

std::map<uint32_t, Rights> ReadRights(pg::Connection& session, RightsOf what,
                                      std::span<const uint32_t> oids) {
  std::map<uint32_t, Rights> all;
  if (oids.empty()) return all;
  for (const auto row : session.Query(fmt::format(R"(
      WITH subject(oid, owner, col, kind, acl) AS ({})
      SELECT oid, 0, pg_get_userbyid(owner)::text, NULL::text, col, acl IS NOT NULL
      FROM subject WHERE col = ''
      UNION ALL
      SELECT oid, 1, CASE grantee WHEN 0 THEN '' ELSE pg_get_userbyid(grantee)::text END,
             CASE WHEN count(DISTINCT privilege_type) =
                       (SELECT count(*) FROM aclexplode(acldefault(kind::"char", 10)) full_set
                        WHERE full_set.grantee <> 0) THEN 'ALL'
                  ELSE string_agg(DISTINCT privilege_type, ', ' ORDER BY privilege_type) END,
             col, is_grantable
      FROM (SELECT oid, col, kind, (item).*
            FROM (SELECT oid, col, kind, aclexplode(acl) AS item FROM subject
                  WHERE array_length(acl, 1) > 0 OFFSET 0) items) exploded
      GROUP BY oid, col, kind, grantee, is_grantable
      ORDER BY 2)",
                                                  SubjectsSql(what)),
                                      {NumberArray(oids)})) {
    Rights& rights = all[static_cast<uint32_t>(row.Int(0))];
    if (row.Int(1) == 0) {
      rights.owner = row.Text(2);
      if (row.Bool(5)) rights.grants.emplace();
      continue;
    }
    if (!rights.grants) rights.grants = GrantsOf(rights, "TABLE");  // Only its columns have any.
    rights.grants->push_back({row.Text(2), row.Text(3), row.Text(4), row.Bool(5)});
  }
  for (Rights& rights : std::views::values(all)) {
    if (rights.grants) std::ranges::sort(*rights.grants);
  }
  return all;
}

void Steward::Learn(pg::Connection& session) {
  const std::scoped_lock lock(learning_);
  if (!user_.empty()) return;
  for (const auto row : session.Query(R"(
      SELECT 'role', rolname::text, pg_has_role(oid, 'USAGE') FROM pg_catalog.pg_roles
      UNION ALL
      SELECT 'tablespace', spcname, t.oid = dattablespace
      FROM pg_catalog.pg_tablespace t, pg_catalog.pg_database
      WHERE datname = current_database()
        AND (t.oid = dattablespace OR has_tablespace_privilege(t.oid, 'CREATE'))
      UNION ALL
      SELECT 'grantee', (SELECT rolname FROM pg_catalog.pg_roles WHERE oid = grantee), false
      FROM (SELECT (aclexplode(defaclacl)).grantee FROM pg_catalog.pg_default_acl
            WHERE pg_get_userbyid(defaclrole) = current_user AND array_length(defaclacl, 1) > 0) g
      UNION ALL
      SELECT 'user', current_user, false)")) {
    const std::string what = row.Text(0);
    if (what == "role") roles_[row.Text(1)] = row.Bool(2);
    if (what == "tablespace") tablespaces_.insert(row.Text(1));
    if (what == "tablespace" && row.Bool(2)) default_tablespace_ = row.Text(1);
    if (what == "grantee") default_grantees_.insert(row.Text(1));
    if (what == "user") user_ = row.Text(1);
  }
}

bool Steward::HasRole(pg::Connection& session, const std::string& role) {
  Learn(session);
  if (role.empty() || roles_.contains(role)) return true;
  job_.Note(fmt::format(
      "the target has no role {}, so its grants are left out and what it owned belongs to {}",
      Excerpt(role), Excerpt(user_)));
  return false;
}

bool Steward::MayOwn(pg::Connection& session, const std::string& role) {
  Learn(session);
  if (role == user_) return true;
  if (options_.no_owner || !HasRole(session, role)) return false;
  if (roles_.at(role)) return true;
  job_.Note(fmt::format("{0} is no member of {1}, so what {1} owned belongs to {0}", Excerpt(user_),
                        Excerpt(role)));
  return false;
}

std::vector<std::string> Steward::Sql(pg::Connection& session, const Subject& subject,
                                      const Rights* had, const Rights& wanted, bool keeps_owner) {
  std::vector<std::string> sql;
  if (keeps_owner && !subject.is_part_of_table && wanted.owner != (had ? had->owner : user_)) {
    sql.push_back(fmt::format("ALTER {} {} OWNER TO {}", subject.keyword, subject.name,
                              QuoteName(wanted.owner)));
  }
  if (subject.keyword == "COLLATION") return sql;

  // With another owner, it would lend that one's rights.
  const bool closed = subject.is_unguarded || (subject.lends_rights && !keeps_owner);
  if (closed && !subject.is_unguarded) {
    job_.Note(
        fmt::format("{} acts with its owner's rights, and has another owner here, so no other "
                    "role may use it",
                    subject.label));
  }
  const bool is_as_wanted = had ? had->grants == wanted.grants && !subject.lends_rights
                                : !wanted.grants && default_grantees_.empty();
  if (is_as_wanted && !closed) return sql;

  const std::string on =
      (subject.keyword.ends_with("VIEW") ? "TABLE" : subject.keyword) + ' ' + subject.name;
  std::vector<Grant> grants = closed ? std::vector<Grant>() : GrantsOf(wanted, subject.keyword);
  if (options_.no_grants && !closed) {
    if (StartsOpen(subject.keyword) && std::ranges::count(grants, "", &Grant::role) == 0) {
      sql.push_back(RevokeSql(on, {""}));
    }
    return sql;
  }

  std::set<std::string> revoked = had ? std::set<std::string>() : default_grantees_;
  for (const Grant& grant : GrantsOf(had ? *had : Rights{user_}, subject.keyword)) {
    if (grant.role.empty() || roles_.contains(grant.role)) revoked.insert(grant.role);
  }
  if (!had) revoked.erase(user_);  // Its privileges went with the ownership.
  if (keeps_owner && !closed && !(OwnerHasAll(wanted) && (!had || OwnerHasAll(*had)))) {
    revoked.insert(wanted.owner);
  } else {
    for (const std::string& owner : {wanted.owner, keeps_owner ? wanted.owner : user_}) {
      std::erase_if(grants, [&](const Grant& grant) { return grant.role == owner; });
    }
    revoked.erase(keeps_owner ? wanted.owner : user_);
  }
  if (!revoked.empty()) sql.push_back(RevokeSql(on, revoked));
  for (const Grant& grant : grants) {
    const std::string privileges = PrivilegesSql(grant, session.server_version());
    if (privileges.empty() || !HasRole(session, grant.role)) continue;
    sql.push_back(fmt::format("GRANT {} ON {} TO {}{}", privileges, on, RoleSql(grant.role),
                              grant.grantable ? " WITH GRANT OPTION" : ""));
  }
  return sql;
}

void Steward::Give(pg::Connection& session, const Subject& subject, const Rights* had,
                   const Rights& wanted) {
  if (wanted.owner.empty()) return;
  if (MayOwn(session, wanted.owner)) {
    const auto sql = Sql(session, subject, had, wanted, true);
    if (sql.empty()) return;
    const auto error = session.Attempt([&] { session.ExecuteEach(sql); });
    if (!error) return;
    job_.Note(fmt::format("not all that {} owned could be given to it: {}", Excerpt(wanted.owner),
                          error->state() == "42501" ? "permission denied" : error->what()));
  }
  session.ExecuteEach(Sql(session, subject, had, wanted, false));
}

std::string Steward::Fingerprint(pg::Connection& session, const Subject& subject,
                                 const Rights& wanted) {
  if (wanted.owner.empty()) return "";
  return fmt::to_string(
      fmt::join(Sql(session, subject, nullptr, wanted, MayOwn(session, wanted.owner)), ";"));
}

std::vector<std::string> Steward::SealSql(pg::Connection& session, const TableName& table) {
  Learn(session);
  std::set<std::string> others = default_grantees_;
  others.erase(user_);
  if (others.empty() || options_.no_grants) return {};
  return {RevokeSql("TABLE " + table.sql(), others)};
}

std::string Steward::Tablespace(pg::Connection& session, const std::string& source) {
  const auto mapped = options_.tablespaces.find(source.empty() ? "pg_default" : source);
  const std::string& name = mapped == options_.tablespaces.end() ? source : mapped->second;
  if (name.empty()) return "";
  Learn(session);
  if (tablespaces_.contains(name)) return name == default_tablespace_ ? "" : QuoteName(name);
  job_.Note(
      fmt::format("the target has no tablespace {} that {} may use, so the database's own "
                  "stands in for it",
                  Excerpt(name), Excerpt(user_)));
  return "";
}

std::string Steward::NamedTablespace(pg::Connection& session, const std::string& source) {
  Learn(session);
  const std::string name = Tablespace(session, source);
  return name.empty() ? QuoteName(default_tablespace_) : name;
}

}  // namespace caravan::postgres
