# For rattler-build. It builds this checkout, or else commit CARAVAN_GIT_REV of CARAVAN_GIT_URL.
context:
  git_url: ${{ env.get("CARAVAN_GIT_URL", default="") }}

package:
  name: caravan
  version: 0.1.0

source:
  - if: git_url
    then:
      git: ${{ git_url }}
      rev: ${{ env.get("CARAVAN_GIT_REV", default="HEAD") }}
    else:
      path: ..

build:
  script:
    # The flags of the release preset, in place of conda's.
    - unset CPPFLAGS CXXFLAGS
    - >-
      cmake -B build -G Ninja $CMAKE_ARGS -DCMAKE_BUILD_TYPE=Release
      -DCMAKE_CXX_FLAGS_RELEASE="-O2 -DNDEBUG" -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCARAVAN_TESTS=OFF
    - cmake --build build --target install --parallel "$CPU_COUNT"

# As in environment.yml; tests/test_package.py compares them.
requirements:
  build:
    - gxx_linux-64=14
    - sysroot_linux-64=2.28
    - cmake>=3.29
    - ninja
  host:
    - libarrow=25
    - libparquet=25
    - libpq=17
    - libduckdb=1.5
    - libadbc-driver-manager
    - simdjson=4.6
    - nlohmann_json
    - cli11
    - fmt
    - tomlplusplus
    - libboost-headers
    - openssl
    - zstd
    - libiconv
    - xxhash
    - aws-sdk-cpp
    - libcurl
    - krb5
    - librdkafka=2.14
    - libsqlite
    - prometheus-cpp

tests:
  - script:
      - caravan --version | grep -F "$PKG_VERSION"
      - printf 'id;name\n1;Bo\n' >in.csv
      - caravan copy in.csv out.parquet
      - caravan verify in.csv out.parquet

about:
  summary: Moves, mirrors and watches the data of a PostgreSQL, Greenplum or Citus warehouse
  license: Apache-2.0
  license_file: LICENSE
