// Tables and lines that the terminal and the files share.
#include <fmt/format.h>

#include <cmath>

#include "common/report/text.hpp"
#include "lab/results/run.hpp"

namespace uroce::tester {
namespace {

std::string number(double value) {
    return value == std::round(value) ? fmt::format("{:.0f}", value) : report::figure(value);
}

std::size_t width_of(const std::string& text) {
    return std::ranges::count_if(text, [](unsigned char c) { return (c & 0xc0) != 0x80; });
}

}  // namespace

report::Table verdict_table(const Run& run) {
    report::Table table{{{"Phase", "Test", "Verdict", "Why"}}};
    for (const PhaseRecord& phase : run.phases) {
        for (const Result& result : phase.results) {
            if (result.verdict != Verdict::pass) table.flagged_rows.insert(table.rows.size());
            table.rows.push_back({phase.name + (run.is_outdated(phase) ? " (outdated)" : ""),
                                  result.name, name_of(result.verdict), result.reason});
        }
    }
    return table;
}

std::string to_text(const Run& run) {
    std::string text = to_text(verdict_table(run)) + '\n';
    const std::vector<std::string> gaps = not_covered(run);
    if (!gaps.empty()) text += fmt::format("Not covered:\n  {}\n\n", fmt::join(gaps, "\n  "));
    return text + run.tally() + '\n' + run.headline() + '\n';
}

report::Table calibration_table(const Plan& plan, const std::vector<Measurement>& measurements) {
    report::Table table{{{"From", "To", "Loss-free Gb/s", "Sees its pauses", "Reaction (quanta)",
                          "Reaction (us)", "Storm jitter (us)"}}};
    for (const Measurement& measured : measurements) {
        const auto if_paused = [&](double value) {
            return measured.pauses_arrive ? number(value) : "-";
        };
        table.rows.push_back({plan.ports[measured.from].name, plan.ports[measured.to].name,
                              report::figure(measured.loss_free_bits_per_second / 1e9),
                              measured.pauses_arrive ? "yes" : "no",
                              if_paused(measured.reaction_quanta),
                              if_paused(1e6 * seconds_in(measured.reaction_time)),
                              if_paused(1e6 * seconds_in(measured.storm_jitter))});
    }
    return table;
}

std::string to_text(const report::Table& table) {
    std::vector<std::size_t> widths(table.rows.front().size());
    for (const auto& row : table.rows) {
        for (std::size_t i = 0; i < row.size(); ++i)
            widths[i] = std::max(widths[i], width_of(row[i]) + 2);
    }
    std::string text;
    for (const auto& row : table.rows) {
        for (std::size_t i = 0; i + 1 < row.size(); ++i) {
            text.append(row[i]).append(widths[i] - width_of(row[i]), ' ');
        }
        text += row.back() + '\n';
    }
    return text;
}

std::string to_text(const Figure& figure) {
    std::string text = number(figure.value) + (figure.unit.empty() ? "" : " ") + figure.unit;
    if (figure.low != figure.high)
        text += fmt::format(" ({} to {})", number(figure.low), number(figure.high));
    return text;
}

std::string to_text(const std::vector<std::string>& words) {
    const auto is_plain = [](unsigned char c) {
        return std::isalnum(c) != 0 ||
               std::string_view("-_./=:,@+%").find(static_cast<char>(c)) != std::string_view::npos;
    };
    std::string text;
    for (const std::string& word : words) {
        const char* quote = !word.empty() && std::ranges::all_of(word, is_plain) ? "" : "'";
        text.append(text.empty() ? "" : " ").append(quote);
        for (const char c : word) text += c == '\'' ? R"('\'')" : std::string(1, c);
        text += quote;
    }
    return text;
}

}  // namespace uroce::tester
