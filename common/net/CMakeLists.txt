add_library(net STATIC address.cpp)
uroce_publish_headers(net PUBLIC)
set_target_properties(net PROPERTIES POSITION_INDEPENDENT_CODE ON)  # for the provider
