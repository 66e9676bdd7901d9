// Text for a terminal.
#pragma once

#include <string>
#include <vector>

namespace uroce::cli {

using Row = std::vector<std::string>;

// Prints aligned columns. Control characters in a cell are shown as '?'.
void print_table(const std::vector<Row>& rows, const std::string& indent = "");

std::string comma_separated(const std::vector<std::string>& words);

}  // namespace uroce::cli
