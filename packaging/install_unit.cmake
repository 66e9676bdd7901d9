# Runs during the installation, since `cmake --install --prefix` can still change the prefix.
cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX NORMALIZE OUTPUT_VARIABLE prefix)
cmake_path(APPEND prefix bin/uroce OUTPUT_VARIABLE program)
string(REPLACE "%" "%%" program "${program}")

cmake_path(APPEND prefix lib/systemd/system/uroce@.service OUTPUT_VARIABLE unit)
message(STATUS "Installing: $ENV{DESTDIR}${unit}")
configure_file("${CMAKE_CURRENT_LIST_DIR}/uroce@.service.in" "$ENV{DESTDIR}${unit}"
  @ONLY NO_SOURCE_PERMISSIONS)
list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${unit}")
