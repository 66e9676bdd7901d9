// Whole files and folders.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace uroce::cli {

// For a file that the user named. Both fail with its name and the cause.
std::string read_file(const std::string& path, std::size_t max_bytes);
void write_file(const std::string& path, std::string_view text);

// For the kernel's files: trimmed, and empty if the file cannot be read.
std::string system_file(const std::string& path);

// Sorted, and empty if the folder cannot be read.
std::vector<std::string> names_in(const std::string& folder);

}  // namespace uroce::cli
