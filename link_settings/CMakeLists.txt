add_library(link_settings STATIC addresses.cpp command_line.cpp file.cpp request.cpp
  settings.cpp table.cpp)
uroce_publish_headers(link_settings PUBLIC)
target_link_libraries(link_settings PUBLIC roce_engine PRIVATE CLI11::CLI11 toml_file)
# These only parse, and take half as long to compile this way.
set_source_files_properties(command_line.cpp file.cpp PROPERTIES COMPILE_OPTIONS -O0)
