add_library(engine_test_support STATIC host.cpp)
uroce_publish_headers(engine_test_support PUBLIC)
target_link_libraries(engine_test_support PUBLIC lab)

find_package(ZLIB REQUIRED)
add_library(engine_test_scripts STATIC frames.cpp script.cpp)
target_link_libraries(engine_test_scripts PUBLIC engine_test_support GTest::gtest_main ZLIB::ZLIB)
