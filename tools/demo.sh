#!/usr/bin/env bash
# Shows the main jobs on a throw-away PostgreSQL. Started by ./run demo.
set -euo pipefail

tools=$(dirname "$(realpath "$0")")
folder=$(mktemp -d -t caravan-demo-XXXXXX)
bold='' plain=''
[[ -t 1 ]] && bold=$'\e[1m' plain=$'\e[0m'

# PostgreSQL refuses to run as root.
as_server_user() {
  if ((EUID == 0)); then
    setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "$@"
  else
    "$@"
  fi
}

clean_up() {
  trap '' INT TERM HUP
  if [[ -e $folder/data/postmaster.pid ]]; then
    as_server_user pg_ctl stop --silent --mode=immediate --pgdata="$folder/data" || true
  fi
  rm -rf "$folder"
}

# The server listens only on a socket in the private folder.
start_server() {
  ((EUID != 0)) || chown nobody "$folder"
  unset "${!PG@}"
  export PGHOST=$folder PGUSER=postgres PSQLRC=/dev/null PSQL_PAGER=''
  as_server_user initdb --no-sync --auth=trust --username=postgres --encoding=UTF8 \
    --locale=C.UTF-8 --set=listen_addresses= --set=unix_socket_directories="$folder" \
    --set=fsync=off --set=wal_level=logical "$folder/data" >/dev/null
  as_server_user pg_ctl start --silent --pgdata="$folder/data" --log="$folder/server.log"
}

heading() { printf '\n%s# %s%s\n' "$bold" "$*" "$plain"; }

# show COMMAND [EXIT_CODE]: prints a command as one would type it, and runs it.
show() {
  local code=0
  printf '\n%s$ %s%s\n' "$bold" "$1" "$plain"
  eval "$1" || code=$?
  if ((code != ${2:-0})); then
    echo "demo: that command exited with $code, not ${2:-0}" >&2
    exit 1
  fi
}

trap clean_up EXIT
trap 'exit 130' INT TERM HUP
cd "$folder"

echo "Starting a throw-away PostgreSQL and making a million orders..."
start_server
createdb shop
psql --quiet --set=ON_ERROR_STOP=1 --file="$tools/demo.sql" shop >/dev/null
show "psql shop -c 'TABLE sales.orders LIMIT 3'"

heading "A table to Parquet"
show "caravan copy postgresql:///shop orders.parquet --table sales.orders"
show "caravan verify postgresql:///shop orders.parquet --table sales.orders"

heading "A spreadsheet's CSV into a table: a title, semicolons, decimal commas, dotted dates"
printf '\xef\xbb\xbf' >products.csv
printf '%s\r\n' \
  'Price list, spring' \
  '' \
  'SKU;Name;Price;Launched' \
  '00417;Café crème, 1 kg;18,90;15.03.2024' \
  '00562;"Kettle; steel";49,00;28.02.2025' \
  '01003;"12"" serving plate";7,25;' >>products.csv
show "cat products.csv"
show "caravan copy products.csv postgresql:///shop --into sales.products --mode append"
show "psql shop -c 'TABLE sales.products'"

heading "A table to another database, with its types, key and checks"
show "caravan copy postgresql:///shop postgresql:///reports --table sales.orders"

heading "Some orders change; verify finds them and a merge brings them over"
show "psql shop -c \"UPDATE sales.orders SET status = 'shipped' WHERE id > 999997\""
show "caravan verify postgresql:///shop postgresql:///reports --table sales.orders --key id" 3
show "caravan copy postgresql:///shop postgresql:///reports --table sales.orders \\
    --where \"status = 'shipped'\" --mode merge --key id"
show "caravan verify postgresql:///shop postgresql:///reports --table sales.orders"

heading "A backup, a mistake, and the table as it was"
show "caravan backup postgresql:///shop backups"
show "psql shop -c 'DELETE FROM sales.orders WHERE id <= 1000'"
show "caravan backup postgresql:///shop backups"
show "caravan versions backups"
show "caravan restore backups postgresql:///shop --table sales.orders --version 1 \\
    --into sales.orders_before"

heading "A warehouse that follows the shop's changes"
createdb warehouse
show "caravan replicate postgresql:///shop postgresql:///warehouse --table sales.orders \\
    --until-caught-up"
show "psql shop -c \"UPDATE sales.orders SET status = 'shipped' WHERE id <= 11000\""
show "caravan replicate postgresql:///shop postgresql:///warehouse --table sales.orders \\
    --until-caught-up"

heading "A health check, which finds the slot that nobody reads any more"
show "caravan doctor postgresql:///shop" 3

heading "Your turn"
cat <<END

The server and the files above are removed now. To use Caravan on your own data:

  export PATH=$(printf %q "$(dirname "$(type -P caravan)")"):\$PATH
  caravan copy postgresql://user@host/database orders.parquet --table sales.orders
  caravan --help
END
