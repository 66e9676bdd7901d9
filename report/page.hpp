// One self-contained HTML page. It loads nothing and runs no script, and every string that it is
// given is text, never markup.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "report/chart.hpp"

namespace uroce::report {

struct Table {
    std::vector<std::vector<std::string>> rows;  // the first is the heading
    std::set<std::size_t> flagged_rows;
};

class Page {
public:
    explicit Page(std::string title) : title_(std::move(title)) {}

    void add_heading(const std::string& text);
    void add_subheading(const std::string& text);
    void add_paragraph(const std::string& text);
    void add_warning(const std::string& text);
    // Lines and spaces are kept.
    void add_listing(const std::string& text);
    void add_table(const Table& table);
    // Side by side, as far as the window allows.
    void add_charts(const std::vector<Chart>& charts);

    std::string html() const;

private:
    std::string title_;
    std::string body_;
};

}  // namespace uroce::report
