add_library(base STATIC timer_wheel.cpp)
uroce_publish_headers(base PUBLIC)
