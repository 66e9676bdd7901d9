// Taking apart what files and other programs say.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace uroce::cli {

std::string trimmed(std::string_view text);

// The pieces between any of the `separators`, without empty ones.
std::vector<std::string> split(std::string_view text, std::string_view separators = " \t\r\n");

// The value on the first line of the form "name: value", or nothing.
std::string field(std::string_view text, std::string_view name, char separator = ':');

std::optional<std::uint64_t> whole_number(std::string_view text, int base = 10);

}  // namespace uroce::cli
