add_library(sim STATIC network.cpp qp_setup.cpp)
uroce_publish_headers(sim PUBLIC)
target_link_libraries(sim PUBLIC roce_engine)

# The switch model, and networks of it in virtual time.
add_library(sim_fabric STATIC
  fabric/fabric.cpp
  fabric/topology.cpp
  fabric/virtual_host.cpp
  switch/buffer.cpp
  switch/headers.cpp
  switch/pauses.cpp
  switch/settings.cpp
  switch/switch.cpp)
target_link_libraries(sim_fabric PUBLIC sim toml_file)
