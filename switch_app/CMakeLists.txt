add_executable(uroce-switch main.cpp options.cpp port_station.cpp real_time_switch.cpp report.cpp)
uroce_publish_headers(uroce-switch PRIVATE)
target_link_libraries(uroce-switch PRIVATE
  ports sim_fabric CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
# These are off the packet path, and take half as long to compile this way.
set_source_files_properties(main.cpp options.cpp report.cpp PROPERTIES COMPILE_OPTIONS -O0)
