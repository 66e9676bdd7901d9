// Whole files and folders.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/os/errors.hpp"

namespace uroce {

// ---- For files that the user named. Each throws a Mistake that gives the name and the cause.

// Gives nothing for a file that is not there, if it `may_be_missing`.
std::string read_file(const std::string& path, bool may_be_missing = false,
                      std::size_t most_mebibytes = 1);
// Writes in place, as a shell's `>` does.
void write_file(const std::string& path, std::string_view text);
// If this fails, or the process is killed, a file that was there stays as it was.
void replace_file(const std::string& path, std::string_view text);
// Finds out whether replace_file would work, and leaves the file as it was.
void check_replaceable(const std::string& path);

// ---- For the kernel's files. Each gives nothing if it cannot read.

// The text is trimmed.
std::string system_file(const std::string& path);
// The names are sorted, and hidden ones are left out.
std::vector<std::string> names_in(const std::string& folder);
// The last part of the path that a symbolic link holds.
std::string symlink_target_name(const std::string& path);

}  // namespace uroce
