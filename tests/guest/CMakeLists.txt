# Linked against the stock library, so that the same file runs on rxe and under `uroce run`.
add_executable(checked_exchange checked_exchange.cpp)
target_link_libraries(checked_exchange PRIVATE host_abi ibverbs)
set_target_properties(checked_exchange PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(checked_exchange uroce uroced verbs_provider)
