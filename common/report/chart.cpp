#include "common/report/chart.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "common/report/text.hpp"

namespace uroce::report {
namespace {

constexpr double width = 520, height = 300;
constexpr double left = 72, right = width - 14, top = 12, bottom = height - 44;
constexpr double x_inset = 22;
constexpr double least_label_gap = 44;
constexpr std::size_t most_marked_points = 60;
// Far beyond any measurement, and far from where arithmetic on ticks would overflow.
constexpr double largest = 1e30, smallest = 1e-30;

// Okabe and Ito's colours, which colour-blind readers can tell apart.
constexpr std::array colours{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                             "#e69f00", "#56b4e9", "#555555", "#8c6d31"};
constexpr std::array dash_patterns{"none", "7 4", "2 3",     "9 3 2 3",
                                   "14 4", "2 7", "5 2 5 7", "1 1"};

bool can_show(Scale scale, double value) {
    return std::abs(value) < largest && (scale == Scale::linear || value > smallest);
}

std::vector<double> linear_ticks(double least, double most) {
    least = std::min(least, 0.0);
    most = std::max(most, 0.0);
    if (most - least < smallest) most = 1;
    double step = std::pow(10, std::floor(std::log10((most - least) / 6)));
    for (const double factor : {2.0, 2.5, 2.0}) {
        if ((most - least) / step > 6) step *= factor;
    }
    std::vector<double> ticks;
    const long last = std::lround(std::ceil(most / step));
    for (long n = std::lround(std::floor(least / step)); n <= last; ++n) {
        ticks.push_back(static_cast<double>(n) * step);
    }
    return ticks;
}

std::vector<double> decade_ticks(double least, double most) {
    std::vector<double> ticks{std::pow(10, std::floor(std::log10(least)))};
    while (ticks.size() < 2 || ticks.back() < most) ticks.push_back(ticks.back() * 10);
    return ticks;
}

// Maps an axis's values to pixels.
class Ruler {
public:
    Ruler(Scale scale, std::set<double> values, double from, double to)
        : scale_(scale), from_(from), to_(to) {
        if (values.empty()) values.insert(1);
        if (scale == Scale::byte_sizes) {
            ticks_.assign(values.begin(), values.end());
        } else {
            ticks_ = (scale == Scale::linear ? linear_ticks : decade_ticks)(*values.begin(),
                                                                            *values.rbegin());
        }
    }

    const std::vector<double>& ticks() const { return ticks_; }

    double pixel(double value) const {
        const double first = position(ticks_.front());
        const double span = position(ticks_.back()) - first;
        return from_ + (to_ - from_) * (span > 0 ? (position(value) - first) / span : 0.5);
    }

    std::string label(double value) const {
        return scale_ == Scale::byte_sizes ? byte_size(value) : fmt::format("{:g}", value);
    }

private:
    double position(double value) const {
        return scale_ == Scale::linear ? value : std::log(value);
    }

    Scale scale_;
    double from_;
    double to_;
    std::vector<double> ticks_;
};

std::vector<Point> shown_points(const Chart& chart, const Series& series) {
    std::vector<Point> points;
    for (Point point : series.points) {
        if (!can_show(chart.x.scale, point.x) || !can_show(chart.y.scale, point.y)) continue;
        if (point.low == point.high || !can_show(chart.y.scale, point.low) ||
            !can_show(chart.y.scale, point.high)) {
            point.low = point.high = point.y;
        }
        points.push_back(point);
    }
    std::ranges::stable_sort(points, {}, &Point::x);
    return points;
}

std::string label_at(double x, double y, const char* anchor, const std::string& text) {
    return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor,
                       escaped(text));
}

std::string draw_axes(const Chart& chart, const Ruler& x, const Ruler& y) {
    std::string grid;
    std::string labels;
    for (const double tick : y.ticks()) {
        grid += fmt::format("M{} {:.1f}H{}", left, y.pixel(tick), right);
        labels += label_at(left - 6, y.pixel(tick) + 4, "end", y.label(tick));
    }
    double labelled = -least_label_gap;
    for (const double tick : x.ticks()) {
        if (x.pixel(tick) - labelled < least_label_gap) continue;
        labelled = x.pixel(tick);
        grid += fmt::format("M{:.1f} {}V{}", labelled, top, bottom + 4);
        labels += label_at(labelled, bottom + 18, "middle", x.label(tick));
    }
    return fmt::format(R"svg(<path d="{}" stroke="#ddd"/>{}{}<g transform="rotate(-90)">{}</g>)svg",
                       grid, labels,
                       label_at((left + right) / 2, height - 6, "middle", chart.x.title),
                       label_at(-(top + bottom) / 2, 13, "middle", chart.y.title));
}

std::string pen(const Series& series) {
    return fmt::format(R"(fill="none" stroke="{}" stroke-width="2" stroke-dasharray="{}")",
                       colours[series.colour % colours.size()],
                       dash_patterns[series.dashes % dash_patterns.size()]);
}

std::string draw_series(const Chart& chart, const Series& series, const Ruler& x, const Ruler& y) {
    const std::vector<Point> points = shown_points(chart, series);
    const char* colour = colours[series.colour % colours.size()];
    std::string line;
    std::string marks;
    for (const Point& point : points) {
        const double at = x.pixel(point.x);
        line += fmt::format("{:.1f},{:.1f} ", at, y.pixel(point.y));
        if (!series.marked || points.size() > most_marked_points) continue;
        if (point.low != point.high) {
            marks += fmt::format(R"(<path d="M{:.1f} {:.1f}h8m-4 0V{:.1f}m-4 0h8" fill="none"/>)",
                                 at - 4, y.pixel(point.low), y.pixel(point.high));
        }
        marks += fmt::format(
            R"(<circle cx="{:.1f}" cy="{:.1f}" r="3" fill="{}"><title>{}, {}: {}</title></circle>)",
            at, y.pixel(point.y), series.dashes == 0 ? colour : "#fff", escaped(series.name),
            x.label(point.x), figure(point.y));
    }
    return fmt::format(R"(<polyline points="{}" {}/><g stroke="{}">{}</g>)", line, pen(series),
                       colour, marks);
}

}  // namespace

std::string to_html(const Chart& chart) {
    std::set<double> xs;
    std::set<double> ys;
    for (const Series& series : chart.series) {
        for (const Point& point : shown_points(chart, series)) {
            xs.insert(point.x);
            ys.insert({point.y, point.low, point.high});
        }
    }
    const Ruler x(chart.x.scale, xs, left + x_inset, right - x_inset);
    const Ruler y(chart.y.scale, ys, bottom, top);

    std::string drawing = draw_axes(chart, x, y);
    std::string legend;
    for (const Series& series : chart.series) {
        drawing += draw_series(chart, series, x, y) + '\n';
        legend +=
            fmt::format(R"(<li><svg width="26" height="8"><path d="M0 4h26" {}/></svg> {}</li>)",
                        pen(series), escaped(series.name));
    }
    return fmt::format(
        R"(<figure><figcaption>{0}</figcaption><svg viewBox="0 0 {1} {2}" role="img" )"
        R"(aria-label="{0}" font-size="12">{3}</svg><ul>{4}</ul></figure>)",
        escaped(chart.title), width, height, drawing, legend);
}

}  // namespace uroce::report
