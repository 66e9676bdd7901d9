// Text for a terminal.
#pragma once

#include <string>
#include <vector>

namespace uroce::cli {

using Row = std::vector<std::string>;

// With '?' for each control character.
std::string printable(std::string text);

// Prints aligned columns of printable text.
void print_table(const std::vector<Row>& rows, const std::string& indent = "");

std::string comma_separated(const std::vector<std::string>& words);

}  // namespace uroce::cli
