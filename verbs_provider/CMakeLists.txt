find_library(REAL_IBVERBS libibverbs.so.1 REQUIRED)
set(provider_folder ${PROJECT_BINARY_DIR}/lib/uroce)

# The loader checks only that a version exists. Declaring those of every rdma-core release, empty,
# lets programs and hardware providers bind what we do not define to the real library.
file(READ attach/exports.map exports)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS attach/exports.map)
function(declare_versions prefix first last)
  foreach(number RANGE ${first} ${last})
    string(FIND "${exports}" "${prefix}${number} {" found)
    if(found EQUAL -1)
      string(APPEND exports "${prefix}${number} {};\n")
    endif()
  endforeach()
  set(exports "${exports}" PARENT_SCOPE)
endfunction()
declare_versions(IBVERBS_1. 0 30)
declare_versions(IBVERBS_PRIVATE_ 25 99)
set(version_script ${CMAKE_CURRENT_BINARY_DIR}/libibverbs.map)
file(CONFIGURE OUTPUT ${version_script} CONTENT "${exports}")

# The real library has our SONAME, so we link to an empty one under the name of a symlink to it.
file(CONFIGURE OUTPUT empty.c CONTENT "")
add_library(real_ibverbs_stub SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
set_target_properties(real_ibverbs_stub PROPERTIES OUTPUT_NAME ibverbs-real SOVERSION 1)
file(MAKE_DIRECTORY ${provider_folder})
file(CREATE_LINK ${REAL_IBVERBS} ${provider_folder}/libibverbs-real.so.1 SYMBOLIC)

file(GLOB sources CONFIGURE_DEPENDS *.cpp */*.cpp)
add_library(verbs_provider SHARED ${sources})
uroce_publish_headers(verbs_provider PRIVATE)
target_compile_definitions(verbs_provider PRIVATE UROCE_VERSION="${PROJECT_VERSION}")
target_link_libraries(verbs_provider PRIVATE host_abi Threads::Threads ${CMAKE_DL_LIBS}
  -Wl,--push-state,--no-as-needed real_ibverbs_stub -Wl,--pop-state)
# A private libstdc++, since a preloaded shared one would displace the program's own. Binding at
# load keeps the loader from running inside the program's munmap.
target_link_options(verbs_provider PRIVATE -static-libstdc++
  LINKER:--version-script=${version_script},--exclude-libs=ALL,--gc-sections
  $<$<NOT:$<BOOL:${UROCE_SANITIZE}>>:LINKER:--no-undefined>
  LINKER:-z,now,-z,nodelete,--enable-new-dtags)
set_target_properties(verbs_provider PROPERTIES
  OUTPUT_NAME ibverbs
  SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${provider_folder}
  LINK_DEPENDS ${version_script}
  CXX_VISIBILITY_PRESET hidden
  BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH $ORIGIN)
