# What building and running Caravan needs. Test and lint tools are in environment-dev.yml.
name: caravan
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_linux-64=14
  - sysroot_linux-64=2.28 # The oldest glibc that the tarball runs on.
  - cmake>=3.29
  - ninja
  - ccache
  - mold
  - libarrow=25
  - libparquet=25
  - libpq=17
  - postgresql=17
  - libduckdb=1.5
  - libadbc-driver-manager
  - simdjson=4.6 # The archive calls its first stage, which is no public interface.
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
  - gtest
  - gmock
