// Where the captures of other stacks are, and their frames.
#pragma once

#include <filesystem>

#include "sim/network.hpp"

namespace uroce::test {

std::filesystem::path rxe_folder();
// Other people's data, so it is outside the project, and may not exist.
std::filesystem::path hardware_folder();

std::vector<sim::Bytes> read_capture(const std::filesystem::path& path);

}  // namespace uroce::test
