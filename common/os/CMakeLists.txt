add_library(os STATIC cores.cpp event_loop.cpp files.cpp shared_memory.cpp)
uroce_publish_headers(os PUBLIC)
target_link_libraries(os PUBLIC base)
