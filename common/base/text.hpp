// Taking text apart, and putting it together.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace uroce {

std::string trimmed(std::string_view text);

// The pieces between any of the `separators`, without empty ones.
std::vector<std::string> split(std::string_view text, std::string_view separators = " \t\r\n");

// The pieces between commas, with the empty ones, so that those can be refused.
std::vector<std::string> items_of(const std::string& list);

// The value on the first line of the form "name: value", or nothing.
std::string field(std::string_view text, std::string_view name, char separator = ':');

std::optional<std::uint64_t> whole_number(std::string_view text, int base = 10);

// The same text, with '?' for each control character.
std::string printable(std::string text);

std::string comma_separated(const std::vector<std::string>& words);

}  // namespace uroce
