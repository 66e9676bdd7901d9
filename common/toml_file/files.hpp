// Whole files that a user names. Each function throws a Mistake that names the file and the cause.
#pragma once

#include <string>

namespace uroce::toml_file {

// Gives nothing for a file that is not there, if it `may_be_missing`.
std::string read_text(const std::string& path, bool may_be_missing = false,
                      std::size_t most_mebibytes = 1);
// If it fails, or the process is killed, a file that was there stays as it was.
void write_text(const std::string& path, const std::string& text);
// Leaves the file as it was.
void check_writable(const std::string& path);

}  // namespace uroce::toml_file
