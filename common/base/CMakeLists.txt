add_library(base STATIC text.cpp timer_wheel.cpp)
uroce_publish_headers(base PUBLIC)
