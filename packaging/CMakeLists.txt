# What `cmake --install` installs. The folders are fixed, as the programs find each other by them.
install(TARGETS uroce uroced uroce-lab uroce-switch DESTINATION bin)

# In a folder of its own, where the loader looks only under `uroce run`.
install(TARGETS provider_code provider_handle verbs_provider LIBRARY DESTINATION lib/uroce)
install(FILES ${PROJECT_BINARY_DIR}/lib/uroce/libibverbs-real.so.1 DESTINATION lib/uroce)
install(TARGETS checked_exchange DESTINATION lib/uroce)
if(TARGET uroce-lab-mpi)
  install(TARGETS uroce-lab-mpi DESTINATION lib/uroce)
endif()

# Slim images drop share/doc, so the plans are outside it. The manual reaches them through a link.
install(DIRECTORY ../config DESTINATION share/uroce FILES_MATCHING PATTERN *.toml)
file(CREATE_LINK ../../uroce/config ${CMAKE_CURRENT_BINARY_DIR}/config SYMBOLIC)
install(FILES ../README.md ../CHANGELOG.md ../SECURITY.md ../LICENSE ${CMAKE_CURRENT_BINARY_DIR}/config
  DESTINATION share/doc/uroce)
install(DIRECTORY ../docs DESTINATION share/doc/uroce)

install(SCRIPT install_unit.cmake)

find_program(PYTHON python3 HINTS /usr/bin REQUIRED)
set(programs ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
set(generated ${CMAKE_CURRENT_BINARY_DIR})
add_custom_command(
  OUTPUT ${generated}/man1/uroce.1 ${generated}/completion
  COMMAND ${PYTHON} -B man_pages.py ${programs} ${PROJECT_VERSION} ${generated}/man1
  COMMAND ${PYTHON} -B completion.py ${programs} ${generated}/completion
  DEPENDS uroce uroced uroce-lab uroce-switch
          help_text.py man_pages.py man/uroce.roff completion.py completion.sh
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  COMMENT "Making the man pages and the completion from --help"
  VERBATIM)
add_custom_target(installable ALL DEPENDS ${generated}/completion checked_exchange verbs_provider)
install(DIRECTORY ${generated}/man1 DESTINATION share/man)
install(FILES ${generated}/completion DESTINATION share/bash-completion/completions RENAME uroce)
