add_executable(cm_test
  agents_test.cpp connections_test.cpp cost_test.cpp manager_test.cpp network_test.cpp wire_test.cpp)
uroce_publish_headers(cm_test PRIVATE)
target_compile_options(cm_test PRIVATE -O0)
target_link_libraries(cm_test PRIVATE engine_test_scripts)
gtest_discover_tests(cm_test TEST_PREFIX cm.)
