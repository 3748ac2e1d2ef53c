# shellcheck shell=bash
# Creates and enters the conda environments. Sourced by ./run, which sets $root.

# Database servers refuse to run as root, and the user they run as cannot read root's home.
if ((EUID == 0)); then
  : "${CARAVAN_CACHE:=/var/cache/caravan}"
else
  : "${CARAVAN_CACHE:=${XDG_CACHE_HOME:-$HOME/.cache}/caravan}"
fi
export CARAVAN_CACHE

say() { echo "run: $*" >&2; }

die() {
  say "$*"
  exit 1
}

# create_environment FILE PREFIX. Runs in a subshell, whose end releases the lock.
create_environment() (
  local file=$1 prefix=$2 manager
  manager=$(type -P micromamba || type -P mamba || type -P conda) ||
    die "needs micromamba, mamba or conda on PATH; see https://mamba.readthedocs.io"
  umask 022
  mkdir -p "${prefix%/*}"
  exec 9>"$prefix.lock"
  flock --nonblock 9 || { say "waiting for another run to install ${file##*/}" && flock 9; }
  [[ -e $prefix/.complete ]] && return
  say "installing ${file##*/} into $prefix; this happens once and takes a few minutes"
  rm -rf "$prefix"
  # A copy, because the installer writes its list for pip beside the file.
  cp "$file" "$prefix.yml"
  if ! "$manager" env create --yes --prefix "$prefix" --file "$prefix.yml" \
    </dev/null &>"$prefix.log"; then
    tail -n 30 "$prefix.log" >&2
    die "could not install ${file##*/}; the whole log is $prefix.log"
  fi
  touch "$prefix/.complete"
)

# enter_environment NAME: puts the programs of NAME.yml first on PATH and leaves its folder in
# $prefix. The folder is named for the file's content, so a changed file gets a new one.
enter_environment() {
  local file=${root:?}/$1.yml digest
  digest=$(grep -v '^ *#' "$file" | sha256sum)
  prefix=$CARAVAN_CACHE/envs/$1-${digest:0:12}
  [[ -e $prefix/.complete ]] || create_environment "$file" "$prefix"
  export PATH=$prefix/bin:$PATH
}

# The compiler, the libraries and PostgreSQL.
enter_build_environment() {
  enter_environment environment
  export CONDA_PREFIX=$prefix CARAVAN_PG_BIN=$prefix/bin
  export CCACHE_DIR=${CCACHE_DIR:-$CARAVAN_CACHE/ccache}
  # Flags from some other activated environment would point the build at its libraries.
  unset CFLAGS CPPFLAGS CXXFLAGS LDFLAGS CMAKE_PREFIX_PATH
}

# Python, the linters and the peers, behind the build environment on PATH.
enter_test_environment() {
  enter_environment environment-dev
  enter_build_environment
  export PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH} PYTHONNOUSERSITE=1
}
