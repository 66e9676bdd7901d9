add_executable(ports_test cable_port_test.cpp store_chooser_test.cpp)
target_compile_options(ports_test PRIVATE -O0)
target_link_libraries(ports_test PRIVATE ports GTest::gtest_main)
gtest_discover_tests(ports_test TEST_PREFIX ports.)
