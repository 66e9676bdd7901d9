#include "cli/bench/presentation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iostream>
#include <set>
#include <utility>

#include "cli/bench/doubts.hpp"
#include "cli/table.hpp"
#include "common/base/text.hpp"
#include "common/report/text.hpp"

namespace uroce::cli::bench {
namespace {

using report::figure;
using Runs = std::vector<Run>;

struct Column {
    const char* metric;
    const char* heading;
    const char* chart_title = nullptr;
    report::Axis axis{};
};

struct Section {
    const char* title;
    const char* explanation;
    std::vector<Column> columns;  // the first is shown with its range, and compared
};

std::vector<Section> sections() {
    constexpr auto logarithmic = report::Scale::logarithmic;
    return {
        {"Throughput",
         "Payload only. Cores are all that were busy on the machines, so they include the "
         "programs, the kernel and uroced.",
         {{metric::gbps, "Gb/s", "Bandwidth", {"Gb/s"}},
          {metric::rate, "M msg/s", "Message rate", {"Million messages a second", logarithmic}},
          {metric::cpu_cores, "Cores"},
          {metric::uroced_cores, "Of which uroced"},
          {metric::cpu_per_gigabit,
           "CPU ms/Gb",
           "CPU per gigabit (lower is better)",
           {"Milliseconds of CPU", logarithmic}}}},
        {"Latency",
         "Half a round trip, except for READ, which is a whole one. The baselines' programs report "
         "fewer percentiles.",
         {{metric::mean, "Mean us", "Mean latency", {"Microseconds", logarithmic}},
          {metric::p50, "p50"},
          {metric::p99, "p99", "99th percentile", {"Microseconds", logarithmic}},
          {metric::p999, "p99.9"}}},
    };
}

// The cases that have a metric, in the order that they first appear, each with its result in
// each run.
struct Line {
    Case measured;
    std::vector<const Result*> results;
};

std::vector<Line> lines_with(const Runs& runs, const char* name) {
    std::vector<Line> lines;
    std::map<Case, std::size_t> places;
    for (std::size_t run = 0; run < runs.size(); ++run) {
        for (const Result& result : runs[run].results) {
            if (!result.summary(name)) continue;
            const auto [place, is_new] = places.try_emplace(result.measured, lines.size());
            if (is_new) lines.push_back({result.measured, std::vector<const Result*>(runs.size())});
            lines[place->second].results[run] = &result;
        }
    }
    return lines;
}

std::optional<Summary> summary_of(const Result* result, const char* name) {
    return result != nullptr ? result->summary(name) : std::nullopt;
}

std::string way_of(const Result* result) {
    return result != nullptr ? result->reached.way() : "";
}

std::string or_dash(const std::string& text) {
    return text.empty() ? "-" : text;
}

bool has_way(const Line& line) {
    return std::ranges::any_of(line.results,
                               [](const Result* result) { return !way_of(result).empty(); });
}

// Only memory other than the default is named.
bool names_memory(const Case& measured) {
    return !measured.memory.empty() && measured.memory != memory::heap;
}

// As in ", 16 QPs, shared".
std::string variant_of(const Case& measured) {
    return (measured.qps > 1 ? fmt::format(", {} QPs", measured.qps) : "") +
           (names_memory(measured) ? ", " + measured.memory : "");
}

// Figures of different ways measure different things, so they get no ratio.
bool ways_differ(const Result* one, const Result* other) {
    return !way_of(one).empty() && !way_of(other).empty() && way_of(one) != way_of(other);
}

Row cells_of(const Section& section, const Line& line, std::size_t run) {
    Row cells;
    for (const Column& column : section.columns) {
        const std::optional<Summary> summary = summary_of(line.results[run], column.metric);
        cells.push_back(summary ? figure(summary->median) : "-");
        if (&column != &section.columns.front()) continue;
        cells.push_back(summary ? figure(summary->min) + " to " + figure(summary->max) : "-");
        if (line.results.size() == 1) continue;
        const std::optional<Summary> first = summary_of(line.results.front(), column.metric);
        const bool comparable =
            run != 0 && summary && first && !ways_differ(line.results.front(), line.results[run]);
        cells.push_back(comparable ? figure(summary->median / first->median) + 'x' : "");
    }
    return cells;
}

report::Table results_table(const Section& section, const Runs& runs) {
    const bool several = runs.size() > 1;
    const std::vector<Line> lines = lines_with(runs, section.columns.front().metric);
    const bool with_memory = std::ranges::any_of(lines, names_memory, &Line::measured);
    const bool with_way = std::ranges::any_of(lines, has_way);
    Row heading{"Test", "Size", "QPs"};
    if (with_memory) heading.emplace_back("Memory");
    if (several) heading.emplace_back("Run");
    if (with_way) heading.emplace_back("Way");
    for (const Column& column : section.columns) {
        heading.emplace_back(column.heading);
        if (&column != &section.columns.front()) continue;
        heading.emplace_back("Range");
        if (several) heading.emplace_back("Ratio");
    }
    report::Table table{{heading}};
    for (const Line& line : lines) {
        for (std::size_t run = 0; run < runs.size(); ++run) {
            const auto& [test, bytes, qps, kind] = line.measured;
            Row row{test, report::byte_size(bytes), std::to_string(qps)};
            if (with_memory) row.push_back(or_dash(kind));
            if (run != 0) row = Row(row.size());
            if (several) row.push_back(runs[run].label);
            if (with_way) row.push_back(or_dash(way_of(line.results[run])));
            for (const std::string& cell : cells_of(section, line, run)) row.push_back(cell);
            table.rows.push_back(row);
        }
    }
    return table;
}

std::string series_name(const Result& result) {
    const Test* test = find_test(result.measured.test);
    const std::string way = result.reached.way();
    return (test != nullptr ? test->title : result.measured.test) + variant_of(result.measured) +
           (way.empty() ? "" : " (" + way + ')');
}

template <typename Key>
unsigned number_for(std::map<Key, unsigned>& numbers, const Key& key) {
    return numbers.try_emplace(key, numbers.size()).first->second;
}

// An operation keeps its colour from chart to chart, and dashes stand for a run and a variant.
report::Chart chart_of(const Column& column, const Runs& runs) {
    constexpr unsigned kinds = tests.size() / 2;
    report::Chart chart{
        column.chart_title, {"Message size", report::Scale::byte_sizes}, column.axis};
    std::map<std::tuple<std::size_t, std::string, std::string>, unsigned> places;
    std::map<std::pair<std::size_t, std::string>, unsigned> dashes;
    for (const Line& line : lines_with(runs, column.metric)) {
        const Case& measured = line.measured;
        const Test* test = find_test(measured.test);
        for (std::size_t run = 0; run < runs.size(); ++run) {
            const std::optional<Summary> summary = summary_of(line.results[run], column.metric);
            if (!summary) continue;
            const std::string name = series_name(*line.results[run]);
            const unsigned place = number_for(places, {run, measured.test, name});
            if (place == chart.series.size()) {
                chart.series.push_back(
                    {(runs.size() > 1 ? runs[run].label + ": " : "") + name,
                     {},
                     test != nullptr ? static_cast<unsigned>(test - tests.data()) % kinds : kinds,
                     number_for(dashes, {run, variant_of(measured)})});
            }
            chart.series[place].points.push_back(
                {static_cast<double>(measured.bytes), summary->median, summary->min, summary->max});
        }
    }
    return chart;
}

report::Table runs_table(const char* title, const Runs& runs, Facts Run::*member) {
    std::vector<Source> sources;
    for (const Run& run : runs) sources.push_back({run.label, &(run.*member)});
    return facts_table(title, sources);
}

// One line for each way of differing, since that is usually the same in every case.
void add_differing_ways(const Runs& runs, std::vector<std::string>& warnings) {
    std::map<std::string, unsigned> cases;
    for (const Section& section : sections()) {
        for (const Line& line : lines_with(runs, section.columns.front().metric)) {
            std::set<std::string> ways;
            std::string listing;
            for (std::size_t run = 0; run < runs.size(); ++run) {
                const std::string way = way_of(line.results[run]);
                if (way.empty()) continue;
                ways.insert(way);
                listing +=
                    fmt::format("{}{} in {}", listing.empty() ? "" : ", ", way, runs[run].label);
            }
            if (ways.size() > 1) ++cases[listing];
        }
    }
    for (const auto& [listing, count] : cases) {
        warnings.push_back(fmt::format("The way that memory was reached differs in {} case{}: {}",
                                       count, count == 1 ? "" : "s", listing));
    }
}

std::vector<std::string> warnings(const Runs& runs) {
    std::vector<std::string> lines;
    const report::Table settings = runs_table("", runs, &Run::settings);
    for (const std::size_t index : settings.flagged_rows) {
        const Row& row = settings.rows[index];
        std::string line = "The setting " + row.front() + " differs:";
        for (std::size_t run = 0; run < runs.size(); ++run) {
            line += fmt::format("{} {} in {}", run == 0 ? "" : ",", row[run + 1], runs[run].label);
        }
        lines.push_back(line);
    }
    add_differing_ways(runs, lines);
    for (const Run& run : runs) {
        if (!run.complete) lines.push_back(run.label + " was cut short, and lacks some samples");
        for (const std::string& doubt : doubts_about(run)) lines.push_back(doubt);
        for (const Result& result : run.results) {
            if (result.error.empty()) continue;
            lines.push_back(fmt::format("In {}, {} failed: {}", run.label,
                                        describe(result.measured), result.error));
        }
    }
    return lines;
}

void print_differences(const report::Table& table) {
    if (table.flagged_rows.empty()) return;
    std::vector<Row> rows{table.rows.front()};
    for (const std::size_t index : table.flagged_rows) rows.push_back(table.rows[index]);
    std::cout << '\n';
    print_table(rows);
}

void add_section(report::Page& page, const Section& section, const Runs& runs) {
    const report::Table table = results_table(section, runs);
    if (table.rows.size() == 1) return;
    std::vector<report::Chart> charts;
    for (const Column& column : section.columns) {
        if (column.chart_title != nullptr) charts.push_back(chart_of(column, runs));
    }
    std::erase_if(charts, [](const report::Chart& chart) { return chart.series.empty(); });
    page.add_heading(section.title);
    page.add_paragraph(section.explanation);
    page.add_charts(charts);
    page.add_table(table);
}

}  // namespace

std::string describe(const Case& measured) {
    return measured.test + ", " + report::byte_size(measured.bytes) + variant_of(measured);
}

void print_results(const Runs& runs) {
    const char* gap = "";
    for (const Section& section : sections()) {
        const report::Table table = results_table(section, runs);
        if (table.rows.size() == 1) continue;
        std::cout << std::exchange(gap, "\n");
        print_table(table.rows);
    }
    print_differences(runs_table("Client", runs, &Run::client));
    print_differences(runs_table("Server", runs, &Run::server));
    gap = "\n";
    // Among several runs, a transport that differs is one of the warnings.
    if (const auto transport = runs.front().settings.find("transport");
        runs.size() == 1 && transport != runs.front().settings.end() &&
        transport->second == name_of(abi::TransportKind::iwarp)) {
        std::cout << "\nThe transport was iWARP.\n";
    }
    for (const std::string& warning : warnings(runs)) {
        std::cout << std::exchange(gap, "") << "WARNING: ";
        for (const std::string& line : split(warning, "\n")) std::cout << printable(line) << '\n';
    }
}

report::Table facts_table(const char* title, const std::vector<Source>& sources) {
    std::map<std::string, Row> values;
    report::Table table{{{title}}};
    for (std::size_t column = 0; column < sources.size(); ++column) {
        table.rows.front().push_back(sources[column].name);
        for (const auto& [name, value] : *sources[column].facts) {
            if (value.empty()) continue;
            values.try_emplace(name, sources.size(), "-").first->second[column] = value;
        }
    }
    for (auto& [name, row] : values) {
        if (std::ranges::count(row, row.front()) != std::ssize(row)) {
            table.flagged_rows.insert(table.rows.size());
        }
        row.insert(row.begin(), name);
        table.rows.push_back(row);
    }
    return table;
}

void add_results(report::Page& page, const Runs& runs) {
    for (const std::string& warning : warnings(runs)) page.add_warning(warning);
    for (const Section& section : sections()) add_section(page, section, runs);
}

std::string html_report(const Runs& runs) {
    std::string labels;
    std::string times;
    for (const Run& run : runs) {
        labels.append(labels.empty() ? "" : " against ").append(run.label);
        times.append(times.empty() ? "" : " and ").append(run.started);
    }
    report::Page page("uroce bench: " + labels);
    page.add_paragraph("Measured at " + times +
                       ". Each figure is the median of interleaved repeats; ranges and whiskers "
                       "run from the least to the greatest." +
                       (runs.size() > 1 ? " Ratios are to " + runs.front().label + '.' : ""));
    add_results(page, runs);

    page.add_heading("Settings and machines");
    page.add_table(runs_table("Setting", runs, &Run::settings));
    if (runs.size() == 1) {
        const Run& run = runs.front();
        page.add_table({facts_table("", {{"Client", &run.client}, {"Server", &run.server}}).rows});
    } else {
        page.add_table(runs_table("Client", runs, &Run::client));
        page.add_table(runs_table("Server", runs, &Run::server));
    }
    return page.html();
}

}  // namespace uroce::cli::bench
