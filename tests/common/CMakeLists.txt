add_executable(common_test
  base/timer_wheel_test.cpp net/address_test.cpp os/files_test.cpp
  os/memory_map_test.cpp toml_file/value_test.cpp)
target_compile_options(common_test PRIVATE -O0)
target_link_libraries(common_test PRIVATE base net os toml_file GTest::gtest_main)
add_test(NAME common COMMAND common_test)
