# It links to no transport, so it cannot include one's headers.
file(GLOB sources CONFIGURE_DEPENDS *.cpp */*.cpp)
add_library(verbs_core STATIC ${sources})
uroce_publish_headers(verbs_core PUBLIC)
target_link_libraries(verbs_core PUBLIC base host_abi)
uroce_optimise_packet_path(verbs_core)
