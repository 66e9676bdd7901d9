#include "lab/beds/ranks.hpp"

#include <dlfcn.h>

#include <filesystem>
#include <stdexcept>

namespace uroce::tester {
namespace {

// As Open MPI, MPICH and Slurm set them.
bool has_launcher() {
    return std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr || std::getenv("PMI_SIZE") != nullptr ||
           std::getenv("PMIX_RANK") != nullptr;
}

}  // namespace

std::unique_ptr<Ranks> join_ranks() {
    if (!has_launcher()) return std::make_unique<Ranks>();
    const std::filesystem::path path =
        std::filesystem::read_symlink("/proc/self/exe").parent_path() /
        "../lib/uroce/uroce-lab-mpi.so";
    // MPI's own plug-ins look for its symbols.
    void* module = ::dlopen(path.lexically_normal().c_str(), RTLD_NOW | RTLD_GLOBAL);
    void* entry = module != nullptr ? ::dlsym(module, "uroce_lab_join_mpi") : nullptr;
    if (entry == nullptr) {
        const std::string cause = ::dlerror();
        throw std::runtime_error("cannot load MPI: " + cause + "; install " +
                                 (std::filesystem::exists(path)
                                      ? "openmpi-bin"
                                      : "libopenmpi-dev and build uroce again"));
    }
    return std::unique_ptr<Ranks>(reinterpret_cast<decltype(&uroce_lab_join_mpi)>(entry)());
}

}  // namespace uroce::tester
