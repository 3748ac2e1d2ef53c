# The oldest Java that the Spark connector serves. Spark 3.5 does not run on the tests' own.
name: caravan-java8
channels:
  - conda-forge
  - nodefaults
dependencies:
  - openjdk=8
