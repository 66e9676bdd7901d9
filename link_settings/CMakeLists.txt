add_library(link_settings STATIC arguments.cpp congestion_options.cpp link_addresses.cpp settings.cpp)
uroce_publish_headers(link_settings PUBLIC)
target_link_libraries(link_settings PUBLIC ports roce_engine)
