add_library(net STATIC address.cpp)
uroce_publish_headers(net PUBLIC)
