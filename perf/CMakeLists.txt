find_package(benchmark REQUIRED)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(IBVERBS REQUIRED IMPORTED_TARGET libibverbs)

add_executable(uroce-ceiling ceiling.cpp)
target_link_libraries(uroce-ceiling PRIVATE ports roce_engine Threads::Threads)

add_executable(uroce-one-core one_core.cpp)
target_link_libraries(uroce-one-core PRIVATE nic rte_net_ring)

add_executable(uroce-microbenchmarks microbenchmarks.cpp)
target_link_libraries(uroce-microbenchmarks PRIVATE roce_engine PkgConfig::isal benchmark::benchmark)

add_executable(uroce-writer writer.cpp)
target_link_libraries(uroce-writer PRIVATE CLI11::CLI11 PkgConfig::IBVERBS Threads::Threads)

add_executable(uroce-costs costs.cpp)
target_link_libraries(uroce-costs PRIVATE PkgConfig::IBVERBS)

add_executable(uroce-path path.cpp)
target_link_libraries(uroce-path PRIVATE CLI11::CLI11 net os)

pkg_check_modules(mpi IMPORTED_TARGET mpi-c)
if(mpi_FOUND)
  add_executable(uroce-mpi-exchange mpi_exchange.cpp)
  target_compile_definitions(uroce-mpi-exchange PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_libraries(uroce-mpi-exchange PRIVATE PkgConfig::mpi)
endif()
