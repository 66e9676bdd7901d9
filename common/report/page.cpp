#include "common/report/page.hpp"

#include <array>

#include "common/report/text.hpp"

namespace uroce::report {
namespace {

constexpr const char* preamble = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 1120px; margin: 1em auto; padding: 0 1em; }
h1, h2, h3, p, li { overflow-wrap: anywhere; }
h1 { margin: 0.3em 0; font-size: 26px; }
h2 { margin-top: 1.8em; border-bottom: 1px solid #ccc; }
h3 { margin: 1.8em 0 0; }
pre { max-height: 30em; overflow: auto; padding: 8px 12px; font-size: 12px; background: #f6f6f6; }
.table { overflow-x: auto; margin: 1em 0; }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; }
th, td { padding: 3px 10px; text-align: left; border-bottom: 1px solid #e6e6e6; }
th { background: #f3f3f3; }
.flagged { background: #fff1cc; }
p.flagged { padding: 6px 12px; border-left: 4px solid #e69f00; white-space: pre-line; }
.grid th, .grid td { padding: 0 5px; font-size: 12px; border: 1px solid #fff; white-space: nowrap; }
.grid td[class] { min-width: 2em; padding: 0 3px; text-align: center; }
.wide td[class] { min-width: 1em; }
.wide th:nth-child(n+3) { writing-mode: vertical-lr; padding: 3px 0; }
.good { background: #d3efdd; }
.doubtful { background: #ffe299; }
.bad { background: #b3261e; color: #fff; font-weight: 600; }
.absent { background: #eee; color: #555; }
.charts { display: grid; gap: 20px;
          grid-template-columns: repeat(auto-fill, minmax(min(440px, 100%), 1fr)); }
figure { margin: 0; break-inside: avoid; }
figcaption { font-weight: 600; }
figure ul { display: flex; flex-wrap: wrap; gap: 0 16px; margin: 0; padding: 0;
            list-style: none; font-size: 12px; }
</style>
)";

constexpr std::array tone_attributes{R"( class="good")", R"( class="doubtful")", R"( class="bad")",
                                     R"( class="absent")"};
// With more, a grid's headings stand on end.
constexpr std::size_t most_level_headings = 14;

std::string element(const std::string& tag, const std::string& text, const char* attributes = "") {
    return '<' + tag + attributes + '>' + escaped(text) + "</" + tag + '>';
}

}  // namespace

void Page::add_heading(const std::string& text) {
    body_ += element("h2", text) + '\n';
}

void Page::add_subheading(const std::string& text) {
    body_ += element("h3", text) + '\n';
}

void Page::add_listing(const std::string& text) {
    body_ += element("pre", text) + '\n';
}

void Page::add_paragraph(const std::string& text) {
    body_ += element("p", text) + '\n';
}

void Page::add_warning(const std::string& text) {
    body_ += element("p", text, R"( class="flagged")") + '\n';
}

void Page::add_list(const std::vector<std::string>& items) {
    body_ += "<ul>";
    for (const std::string& item : items) body_ += element("li", item) + '\n';
    body_ += "</ul>\n";
}

void Page::add_table(const Table& table) {
    add_rows(table, "table");
}

void Page::add_grid(const Table& table) {
    add_rows(table,
             table.rows.front().size() > most_level_headings ? "table grid wide" : "table grid");
}

void Page::add_rows(const Table& table, const char* classes) {
    body_ += R"(<div class=")" + std::string(classes) + R"("><table>)";
    for (std::size_t row = 0; row < table.rows.size(); ++row) {
        body_ += table.flagged_rows.contains(row) ? R"(<tr class="flagged">)" : "<tr>";
        for (std::size_t column = 0; column < table.rows[row].size(); ++column) {
            const auto tone = table.tones.find({row, column});
            body_ += element(row == 0 ? "th" : "td", table.rows[row][column],
                             tone != table.tones.end()
                                 ? tone_attributes[static_cast<std::size_t>(tone->second)]
                                 : "");
        }
        body_ += "</tr>\n";
    }
    body_ += "</table></div>\n";
}

void Page::add_charts(const std::vector<Chart>& charts) {
    body_ += R"(<div class="charts">)";
    for (const Chart& chart : charts) body_ += to_html(chart) + '\n';
    body_ += "</div>\n";
}

std::string Page::html() const {
    return preamble + element("title", title_) + '\n' + element("h1", title_) + '\n' + body_ +
           "</html>\n";
}

}  // namespace uroce::report
