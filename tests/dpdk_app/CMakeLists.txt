add_executable(worker_test
  closed_listeners_test.cpp hold_quota_test.cpp inbox_test.cpp pollers_test.cpp
  process_memory_test.cpp sharing_test.cpp worker_test.cpp)
target_include_directories(worker_test PRIVATE $<TARGET_PROPERTY:cm_test,INCLUDE_DIRECTORIES>)
target_compile_options(worker_test PRIVATE -O0)
target_link_libraries(worker_test PRIVATE nic engine_test_support GTest::gtest_main)
gtest_discover_tests(worker_test TEST_PREFIX dataplane.)
