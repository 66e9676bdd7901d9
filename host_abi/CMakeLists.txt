add_library(host_abi INTERFACE)
uroce_publish_headers(host_abi INTERFACE)
