set(provider_folder ${PROJECT_BINARY_DIR}/lib/uroce)

# The provider depends on no libibverbs, so that a program loads the one that it would have anyway.
set(exports_map ${CMAKE_CURRENT_SOURCE_DIR}/attach/exports.map)
file(GLOB sources CONFIGURE_DEPENDS *.cpp */*.cpp)
add_library(provider_code SHARED ${sources})
uroce_publish_headers(provider_code PRIVATE)
target_compile_definitions(provider_code PRIVATE UROCE_VERSION="${PROJECT_VERSION}")
target_link_libraries(provider_code PRIVATE host_abi Threads::Threads ${CMAKE_DL_LIBS})
# A private libstdc++, since a preloaded shared one would displace the program's own. Binding at
# load keeps the loader from running inside the program's munmap. The older hash table counts the
# exports.
target_link_options(provider_code PRIVATE -static-libstdc++
  LINKER:--version-script=${exports_map},--exclude-libs=ALL,--gc-sections,--hash-style=both
  $<$<NOT:$<BOOL:${UROCE_SANITIZE}>>:LINKER:--no-undefined>
  LINKER:-z,now,-z,nodelete)
set_target_properties(provider_code PROPERTIES
  OUTPUT_NAME uroce
  LIBRARY_OUTPUT_DIRECTORY ${provider_folder}
  LINK_DEPENDS ${exports_map}
  CXX_VISIBILITY_PRESET hidden)
# dlopen must end in a jump, in every kind of build.
set_source_files_properties(attach/opening.cpp PROPERTIES
  COMPILE_OPTIONS "-O2;-foptimize-sibling-calls;-fno-sanitize=all")

# An empty library that depends on the provider and then on `real`, which is only a name to us.
file(CONFIGURE OUTPUT empty.c CONTENT "")
function(add_front target name real)
  add_library(${target}_stub SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
  set_target_properties(${target}_stub PROPERTIES OUTPUT_NAME ${real} SOVERSION 1)
  add_library(${target} SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
  target_link_libraries(${target} PRIVATE
    -Wl,--push-state,--no-as-needed provider_code ${target}_stub c -Wl,--pop-state)
  target_link_options(${target} PRIVATE LINKER:--enable-new-dtags)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY ${provider_folder}
    BUILD_WITH_INSTALL_RPATH ON
    INSTALL_RPATH $ORIGIN)
endfunction()

# What dlopen gives for libibverbs: see attach/opening.cpp.
add_front(provider_handle uroce-handle ibverbs)

# Where nothing is preloaded, this takes the place of libibverbs. The system's has the same SONAME,
# and so comes under the name of a symbolic link.
add_front(verbs_provider ibverbs ibverbs-real)
add_dependencies(verbs_provider provider_handle)
# As a filter, it gives the provider its own place in the loader's order, ahead of the C library.
target_link_options(verbs_provider PRIVATE
  LINKER:--filter=$<TARGET_FILE_NAME:provider_code>,-z,nodelete)
find_library(REAL_IBVERBS libibverbs.so.1 REQUIRED)
file(MAKE_DIRECTORY ${provider_folder})
file(CREATE_LINK ${REAL_IBVERBS} ${provider_folder}/libibverbs-real.so.1 SYMBOLIC)

# The loader checks only that a version exists. So it declares those of every rdma-core release.
set(versions "")
foreach(number RANGE 99)
  string(APPEND versions "IBVERBS_1.${number} {};\nIBVERBS_PRIVATE_${number} {};\n")
endforeach()
file(CONFIGURE OUTPUT versions.map CONTENT "${versions}")
target_link_options(verbs_provider PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/versions.map)
set_target_properties(verbs_provider PROPERTIES SOVERSION 1)
