pkg_check_modules(toml REQUIRED IMPORTED_TARGET tomlplusplus)

add_library(toml_file STATIC parse.cpp units.cpp value.cpp)
uroce_publish_headers(toml_file PUBLIC)
target_link_libraries(toml_file PUBLIC os PRIVATE fmt::fmt PkgConfig::toml)
# It only parses, and takes half as long to compile this way.
target_compile_options(toml_file PRIVATE -O0)
