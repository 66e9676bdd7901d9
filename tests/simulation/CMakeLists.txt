add_executable(simulation_test flow.cpp flow_checks.cpp flow_mishaps.cpp simulation.cpp
               simulation_test.cpp)
uroce_publish_headers(simulation_test PRIVATE)
target_link_libraries(simulation_test PRIVATE engine_test_support GTest::gtest_main)
add_test(NAME simulation COMMAND simulation_test)
