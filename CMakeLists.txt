cmake_minimum_required(VERSION 3.28)
project(caravan VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

option(CARAVAN_TESTS "Build the C++ tests" ON)
option(CARAVAN_WERROR "Treat warnings as errors" OFF)
option(CARAVAN_FUZZ "Build only the program for libFuzzer, on top of the release build" OFF)

include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

if(CARAVAN_FUZZ)
  include(build/release/libraries.cmake)
else()
  # A folder uses only those listed before it.
  foreach(folder core http storage pg changes files delta store warehouse kafka archive copy follow
                 backup replicate spark health rebalance service cli)
    add_subdirectory(src/${folder})
  endforeach()
  get_property(libraries GLOBAL PROPERTY CARAVAN_LIBRARIES)
  export(TARGETS ${libraries} FILE libraries.cmake)
endif()

if(CARAVAN_TESTS)
  add_subdirectory(src/fuzz)
endif()
