add_library(host_abi INTERFACE)
uroce_publish_headers(host_abi INTERFACE)
target_link_libraries(host_abi INTERFACE net os)
