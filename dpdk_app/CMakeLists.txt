add_subdirectory(clients)

# All of uroced but main, which tests link to as well.
file(GLOB sources CONFIGURE_DEPENDS
  link.cpp cm/*.cpp control/*.cpp dataplane/*.cpp iwarp/*.cpp management/*.cpp monitoring/*.cpp
  roce/*.cpp)
add_library(nic STATIC ${sources})
uroce_publish_headers(nic PUBLIC)
target_link_libraries(nic PUBLIC iwarp_engine link_settings nic_clients ports roce_engine)
target_compile_definitions(nic PUBLIC UROCE_VERSION="${PROJECT_VERSION}")

add_executable(uroced main.cpp)
target_link_libraries(uroced PRIVATE nic)
