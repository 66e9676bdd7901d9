# Programs' verbs and objects. It links to the verbs core alone, so it serves any transport.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(nic_clients STATIC ${sources})
uroce_publish_headers(nic_clients PUBLIC)
target_link_libraries(nic_clients PUBLIC verbs_core spdlog::spdlog)
