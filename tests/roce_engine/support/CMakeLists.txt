add_library(engine_test_support STATIC host.cpp)
uroce_publish_headers(engine_test_support PUBLIC)
target_link_libraries(engine_test_support PUBLIC sim)

find_package(ZLIB REQUIRED)
pkg_check_modules(pcap REQUIRED IMPORTED_TARGET libpcap)
add_library(engine_test_scripts STATIC captures.cpp frames.cpp script.cpp)
target_compile_definitions(engine_test_scripts PRIVATE UROCE_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(engine_test_scripts PUBLIC engine_test_support GTest::gtest_main ZLIB::ZLIB
                      PRIVATE PkgConfig::pcap)
