add_library(lab STATIC network.cpp)
uroce_publish_headers(lab PUBLIC)
target_link_libraries(lab PUBLIC roce_engine)
