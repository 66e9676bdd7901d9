# These drive the verbs core through RoCE, with the engine's test scripts.
add_executable(core_test
  events_test.cpp
  memory/access_test.cpp
  memory/faults_test.cpp
  memory/mailbox_test.cpp
  memory/revocation_test.cpp
  states_test.cpp)
target_compile_options(core_test PRIVATE -O0)
target_link_libraries(core_test PRIVATE engine_test_scripts)
gtest_discover_tests(core_test TEST_PREFIX core.)
