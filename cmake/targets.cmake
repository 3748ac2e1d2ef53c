function(caravan_warnings target)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers
    $<$<BOOL:${CARAVAN_WERROR}>:-Werror>)
endfunction()

# Makes the library caravan_<name> from the folder's sources, and <name>_test from its *_test.cc.
function(caravan_library name)
  cmake_parse_arguments(arg "" "" "PUBLIC;PRIVATE;TEST" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  file(GLOB tests CONFIGURE_DEPENDS *_test.cc)
  list(FILTER sources EXCLUDE REGEX "(_test|/main)\\.cc$")

  add_library(caravan_${name} ${sources})
  target_include_directories(caravan_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(caravan_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  caravan_warnings(caravan_${name})
  set_property(GLOBAL APPEND PROPERTY CARAVAN_LIBRARIES caravan_${name})

  if(CARAVAN_TESTS AND tests)
    add_executable(${name}_test ${tests})
    target_link_libraries(${name}_test PRIVATE
      caravan_${name} ${arg_PRIVATE} ${arg_TEST} GTest::gmock_main)
    caravan_warnings(${name}_test)
    # Tests take far longer to optimise than to run.
    target_compile_options(${name}_test PRIVATE -O0)
    gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
  endif()
endfunction()
