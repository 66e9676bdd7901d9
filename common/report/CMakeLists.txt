add_library(report STATIC chart.cpp page.cpp text.cpp)
uroce_publish_headers(report PUBLIC)
target_link_libraries(report PRIVATE fmt::fmt)
