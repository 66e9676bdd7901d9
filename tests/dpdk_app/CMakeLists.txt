set(dataplane ${PROJECT_SOURCE_DIR}/dpdk_app/dataplane)
add_executable(worker_test
  sharing_test.cpp worker_test.cpp ${dataplane}/capture_tap.cpp ${dataplane}/fault_injector.cpp
  ${dataplane}/idle_policy.cpp ${dataplane}/instruments.cpp ${dataplane}/worker.cpp)
target_compile_options(worker_test PRIVATE -O0)
target_link_libraries(worker_test PRIVATE dpdk_ports engine_test_support GTest::gtest_main)
gtest_discover_tests(worker_test TEST_PREFIX dataplane.)
