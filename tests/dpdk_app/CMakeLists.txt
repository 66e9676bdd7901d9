add_executable(worker_test sharing_test.cpp worker_test.cpp)
target_compile_options(worker_test PRIVATE -O0)
target_link_libraries(worker_test PRIVATE nic engine_test_support GTest::gtest_main)
gtest_discover_tests(worker_test TEST_PREFIX dataplane.)
