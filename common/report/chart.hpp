// Line charts, drawn as SVG.
#pragma once

#include <string>
#include <vector>

namespace uroce::report {

struct Point {
    double x = 0;
    double y = 0;
    // A whisker joins these two, unless they are equal.
    double low = 0;
    double high = 0;
};

struct Series {
    std::string name;
    std::vector<Point> points;
    // Series that share a colour stand for the same thing, and their dashes tell them apart.
    unsigned colour = 0;
    unsigned dashes = 0;
    // Each point gets a dot and its whisker, if there are few enough.
    bool marked = true;
};

enum class Scale {
    linear,  // includes zero
    logarithmic,
    byte_sizes,  // logarithmic, with a tick at each size in the data
};

struct Axis {
    std::string title;
    Scale scale = Scale::linear;
};

struct Chart {
    std::string title;
    Axis x;
    Axis y;
    std::vector<Series> series;
};

// A <figure> with its legend. Points that an axis cannot show are left out.
std::string to_html(const Chart& chart);

}  // namespace uroce::report
