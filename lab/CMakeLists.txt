add_library(lab STATIC network.cpp qp_setup.cpp)
uroce_publish_headers(lab PUBLIC)
target_link_libraries(lab PUBLIC roce_engine)

# The switch model, and networks of it in virtual time.
add_library(lab_fabric STATIC
  fabric/fabric.cpp
  fabric/topology.cpp
  fabric/virtual_host.cpp
  switch/buffer.cpp
  switch/headers.cpp
  switch/pauses.cpp
  switch/settings.cpp
  switch/switch.cpp)
target_link_libraries(lab_fabric PUBLIC lab toml_file)

include(tester.cmake)
