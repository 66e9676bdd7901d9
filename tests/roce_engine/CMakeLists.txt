add_subdirectory(support)
add_subdirectory(management)

find_package(rapidcheck REQUIRED)

add_executable(engine_test
  congestion/notifications_test.cpp
  congestion/pauses_test.cpp
  cores_test.cpp
  cost_test.cpp
  engine_test.cpp
  ethernet/neighbours_test.cpp
  ethernet/owners_test.cpp
  framing_test.cpp
  health_test.cpp
  known_failures_test.cpp
  moves_test.cpp
  recovery/recovery_test.cpp
  requester/long_reads_test.cpp
  requester/requester_test.cpp
  responder/atomic_write_test.cpp
  responder/late_packets_test.cpp
  responder/responder_test.cpp
  responder/stopping_test.cpp
  responder/unreliable_test.cpp
  runs_test.cpp
  selective/agreement_test.cpp
  selective/paths_test.cpp
  selective/repair_test.cpp
  selective/report_test.cpp
  wire/captures_test.cpp
  wire/icrc_test.cpp
  wire/properties_test.cpp)
# Optimising the branches of test macros takes far longer than running them.
target_compile_options(engine_test PRIVATE -O0)
target_link_libraries(engine_test PRIVATE engine_test_scripts rapidcheck)
gtest_discover_tests(engine_test TEST_PREFIX engine.)
