#include "cli/table.hpp"

#include <algorithm>
#include <iostream>

namespace uroce::cli {

void print_table(const std::vector<Row>& rows, const std::string& indent) {
    constexpr std::size_t gap = 2;
    std::vector<std::size_t> widths;
    for (const Row& row : rows) {
        widths.resize(std::max(widths.size(), row.size()));
        for (std::size_t column = 0; column < row.size(); ++column) {
            widths[column] = std::max(widths[column], row[column].size());
        }
    }
    for (const Row& row : rows) {
        std::string line = indent;
        for (std::size_t column = 0; column < row.size(); ++column) {
            line.append(row[column]).append(widths[column] + gap - row[column].size(), ' ');
        }
        line.erase(line.find_last_not_of(' ') + 1);
        std::cout << printable(line) << '\n';
    }
}

}  // namespace uroce::cli
