add_subdirectory(support)

find_package(rapidcheck REQUIRED)

add_executable(iwarp_engine_test
  connections_test.cpp
  cuts_test.cpp
  known_answers_test.cpp
  pairs_test.cpp
  refusals_test.cpp
  requester_test.cpp
  responder_test.cpp
  support/script.cpp)
target_compile_options(iwarp_engine_test PRIVATE -O0)
target_link_libraries(iwarp_engine_test PRIVATE iwarp_test_support engine_test_scripts rapidcheck)
gtest_discover_tests(iwarp_engine_test TEST_PREFIX iwarp_engine.)
