pkg_check_modules(isal REQUIRED IMPORTED_TARGET GLOBAL libisal)

add_library(icrc STATIC carryless.cpp changes.cpp isal.cpp)
uroce_publish_headers(icrc PUBLIC)
target_link_libraries(icrc PUBLIC net PRIVATE PkgConfig::isal)
uroce_optimise_packet_path(icrc)
