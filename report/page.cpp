#include "report/page.hpp"

#include "report/text.hpp"

namespace uroce::report {
namespace {

constexpr const char* preamble = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff;
       max-width: 1120px; margin: 2em auto; padding: 0 1em; }
h1, h2, h3, p, li { overflow-wrap: anywhere; }
h2 { margin-top: 1.8em; border-bottom: 1px solid #ccc; }
h3 { margin: 1.8em 0 0; }
pre { max-height: 30em; overflow: auto; padding: 8px 12px; font-size: 12px; background: #f6f6f6; }
.table { overflow-x: auto; margin: 1em 0; }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; }
th, td { padding: 3px 10px; text-align: left; border-bottom: 1px solid #e6e6e6; }
th { background: #f3f3f3; }
.flagged { background: #fff1cc; }
p.flagged { padding: 6px 12px; border-left: 4px solid #e69f00; white-space: pre-line; }
.charts { display: grid; gap: 20px;
          grid-template-columns: repeat(auto-fill, minmax(min(440px, 100%), 1fr)); }
figure { margin: 0; break-inside: avoid; }
figcaption { font-weight: 600; }
figure ul { display: flex; flex-wrap: wrap; gap: 0 16px; margin: 0; padding: 0;
            list-style: none; font-size: 12px; }
</style>
)";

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

void Page::add_table(const Table& table) {
    body_ += R"(<div class="table"><table>)";
    for (std::size_t row = 0; row < table.rows.size(); ++row) {
        body_ += table.flagged_rows.contains(row) ? R"(<tr class="flagged">)" : "<tr>";
        for (const std::string& cell : table.rows[row]) {
            body_ += element(row == 0 ? "th" : "td", cell);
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
