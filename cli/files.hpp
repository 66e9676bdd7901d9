// Whole files, and the text in them.
#pragma once

#include <cstdint>
#include <optional>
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

std::string trimmed(std::string_view text);

// The pieces between any of the `separators`, without empty ones.
std::vector<std::string> split(std::string_view text, std::string_view separators = " \t\r\n");

// The value on the first line of the form "name: value", or nothing.
std::string field(std::string_view text, std::string_view name, char separator = ':');

std::optional<std::uint64_t> whole_number(std::string_view text, int base = 10);

}  // namespace uroce::cli
