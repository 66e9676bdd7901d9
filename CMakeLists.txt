cmake_minimum_required(VERSION 3.25)
project(uroce VERSION 0.1.0 LANGUAGES C CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# Assertions stay on: they guard our own invariants, and none is costly.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -g1")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

option(UROCE_WERROR "Treat compiler warnings as errors" ON)
option(UROCE_TESTS "Build the tests" ON)

add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-sign-conversion
                    -Wno-missing-field-initializers $<$<BOOL:${UROCE_WERROR}>:-Werror>)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
include(cmake/publish_headers.cmake)

add_subdirectory(host_abi)
add_subdirectory(roce_engine)
add_subdirectory(dpdk_app)
add_subdirectory(report)
add_subdirectory(toml_file)
add_subdirectory(lab)
add_subdirectory(switch_app)
add_subdirectory(verbs_provider)
add_subdirectory(cli)
add_subdirectory(packaging)
add_subdirectory(perf)
if(UROCE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
