// One self-contained HTML page. It loads nothing and runs no script, and every string that it is
// given is text, never markup.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "common/report/chart.hpp"

namespace uroce::report {

enum class Tone : std::uint8_t { good, doubtful, bad, absent };

struct Table {
    std::vector<std::vector<std::string>> rows;  // the first is the heading
    std::set<std::size_t> flagged_rows;
    std::map<std::pair<std::size_t, std::size_t>, Tone> tones;  // by row and column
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
    // A table of many short cells.
    void add_grid(const Table& table);
    void add_list(const std::vector<std::string>& items);
    // Side by side, as far as the window allows.
    void add_charts(const std::vector<Chart>& charts);

    std::string html() const;

private:
    void add_rows(const Table& table, const char* classes);

    std::string title_;
    std::string body_;
};

}  // namespace uroce::report
