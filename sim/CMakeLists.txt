add_library(sim STATIC network.cpp qp_setup.cpp)
uroce_publish_headers(sim PUBLIC)
target_link_libraries(sim PUBLIC roce_engine)

# The switch model, and networks of it in virtual time.
file(GLOB sources CONFIGURE_DEPENDS fabric/*.cpp switch/*.cpp)
add_library(sim_fabric STATIC ${sources})
target_link_libraries(sim_fabric PUBLIC sim toml_file)
