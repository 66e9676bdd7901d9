add_executable(cm_test connections_test.cpp manager_test.cpp network_test.cpp wire_test.cpp)
target_compile_definitions(cm_test PRIVATE UROCE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(cm_test PRIVATE engine_test_support GTest::gtest_main)
add_test(NAME roce_engine/cm COMMAND cm_test --gtest_brief=1)
