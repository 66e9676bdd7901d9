pkg_check_modules(rdmacm REQUIRED IMPORTED_TARGET librdmacm libibverbs)

add_executable(librdmacm_test librdmacm_test.cpp process_test.cpp)
target_link_libraries(librdmacm_test PRIVATE PkgConfig::rdmacm GTest::gtest_main Threads::Threads)
