add_subdirectory(support)
add_subdirectory(cm)

find_package(rapidcheck REQUIRED)

add_executable(engine_test
  congestion/notifications_test.cpp
  congestion/pauses_test.cpp
  cores_test.cpp
  cost_test.cpp
  engine_test.cpp
  framing_test.cpp
  known_failures_test.cpp
  memory/access_test.cpp
  memory/faults_test.cpp
  memory/revocation_test.cpp
  ethernet/neighbours_test.cpp
  transport/atomic_write_test.cpp
  transport/events_test.cpp
  transport/health_test.cpp
  transport/late_packets_test.cpp
  transport/long_reads_test.cpp
  transport/owners_test.cpp
  transport/recovery_test.cpp
  transport/requester_test.cpp
  transport/responder_test.cpp
  transport/states_test.cpp
  transport/stopping_test.cpp
  transport/unreliable_test.cpp
  wire/captures_test.cpp
  wire/icrc_test.cpp
  wire/properties_test.cpp)
# Optimising the branches of test macros takes far longer than running them.
target_compile_options(engine_test PRIVATE -O0)
target_link_libraries(engine_test PRIVATE engine_test_scripts rapidcheck)
gtest_discover_tests(engine_test TEST_PREFIX engine.)
