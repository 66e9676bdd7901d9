# What several parts of uroce stand on. None of it knows of verbs.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)  # the provider is a shared library
add_subdirectory(base)
add_subdirectory(icrc)
add_subdirectory(net)
add_subdirectory(os)
add_subdirectory(report)
add_subdirectory(toml_file)
