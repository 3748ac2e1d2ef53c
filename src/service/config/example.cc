#include "service/config/example.h"

namespace caravan::service {

std::string_view ExampleConfig() {
  return R"(## What `caravan serve` runs. `caravan serve --check` tries it, and SIGHUP reloads it.
## A line that starts with one # is a setting to take up if you need it.

[serve]
listen = "127.0.0.1:8080"
## Accepted events and all jobs are kept here. It must be on a local disk.
state = "caravan.db"
## The variable that has the operators' token. Make one with `openssl rand -hex 32`.
token_env = "CARAVAN_TOKEN"
## Gets a POST on each failure, and when a target is further behind than max_lag.
# webhook_env = "CARAVAN_WEBHOOK"
# max_lag = "30m"
## To serve other machines, change `listen`, and give the names that they use.
# hosts = ["caravan.example.com"]
# tls_cert = "server.crt"
# tls_key = "server.key"

## More tokens. Actions are logged with their names.
# [[token]]
# name = "dashboard"
# role = "read-only"
# env = "DASHBOARD_TOKEN"

## Every command takes these as @etl and so on. Keep passwords in ~/.pgpass, or the whole
## URL in a variable or a file: { env = "ETL_URL" } or { file = "/run/secrets/etl" }.
[places]
etl = "postgresql://caravan@localhost/dwh"
standby = "postgresql://caravan@localhost/dwh_standby"
backups = "/var/lib/caravan/dwh"
# offsite = "s3://bucket/dwh"
# shop = "postgresql://caravan@localhost/shop"
# shop_journal = "/var/lib/caravan/shop"
# clicks = "kafka://localhost:9092/clicks"
# click_archive = "s3://bucket/clicks"

## After each event for one of these tables, it is backed up and delivered to every target.
[[mirror]]
source = "etl"
store = "backups"
targets = ["standby"]
tables = ["dds.*"]
# exclude = ["dds.tmp_*"]
## Also back up all of them, with their schemas' views and functions.
# schedule = "Sun 02:00 Europe/Berlin"

# [stores.backups]
# keep = "30d"
# expire = "12:00"
# copies = ["offsite"]
## Chains of more change sets than max_chain get a new base, in these hours.
# max_chain = 100
# quiet_hours = "10:00-16:00 Europe/Berlin"

## How many runs at once; the API changes these too.
# [clusters.etl]
# backup = 4
# [clusters.standby]
# restore = 2

## These tables go first, on every cluster.
# [[queue]]
# name = "urgent"
# priority = 10
# tables = ["dds.orders"]

## The rest run for as long as the service does, and are started again if they fail.
# [[replicate]]
# source = "shop"
# store = "shop_journal"
# targets = ["standby"]
# batch_every = "10s"

# [[archive]]
# source = "clicks"
# archive = "click_archive"
# match = { "user.plan" = "paid" }
# time_field = "created_at"

# [[doctor]]
# cluster = "etl"
# schedule = "1h"

# [[guard]]
# cluster = "etl"
# rules = "rules.toml"
# apply = false
)";
}

}  // namespace caravan::service
