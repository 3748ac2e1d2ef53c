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

include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

# A folder uses only those listed before it.
foreach(folder core http storage pg changes files delta store warehouse kafka archive copy follow backup
               replicate spark health rebalance service cli)
  add_subdirectory(src/${folder})
endforeach()
