// Text for a terminal.
#pragma once

#include <string>
#include <vector>

#include "common/base/text.hpp"

namespace uroce::cli {

using Row = std::vector<std::string>;

// Prints aligned columns of printable text.
void print_table(const std::vector<Row>& rows, const std::string& indent = "");

}  // namespace uroce::cli
