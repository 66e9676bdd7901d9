add_executable(toml_file_test value_test.cpp)
target_compile_options(toml_file_test PRIVATE -O0)
target_link_libraries(toml_file_test PRIVATE toml_file GTest::gtest_main)
add_test(NAME toml_file COMMAND toml_file_test)
