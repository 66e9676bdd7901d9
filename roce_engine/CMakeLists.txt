pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)

file(GLOB sources CONFIGURE_DEPENDS *.cpp */*.cpp)
add_library(roce_engine STATIC ${sources})
uroce_publish_headers(roce_engine PUBLIC)
target_link_libraries(roce_engine PUBLIC verbs_core PRIVATE PkgConfig::isal)
uroce_optimise_packet_path(roce_engine)
