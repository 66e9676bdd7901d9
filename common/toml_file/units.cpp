#include "common/toml_file/units.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <initializer_list>

namespace uroce::toml_file {
namespace {

struct Unit {
    std::string_view name;
    double size;
};
using Units = std::initializer_list<Unit>;

std::string without_spaces(std::string_view text) {
    std::string rest(text);
    for (const std::string_view space : {" ", "\t", "\xc2\xa0", "\xe2\x80\xaf"}) {
        for (std::size_t at = 0; (at = rest.find(space, at)) != std::string::npos;) {
            rest.erase(at, space.size());
        }
    }
    return rest;
}

std::string lowered(std::string text) {
    for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    return text;
}

struct Quantity {
    explicit Quantity(std::string_view text) {
        text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t")));
        const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
        valid = error == std::errc{} && std::isfinite(number) && number >= 0;
        unit = without_spaces({end, text.end()});
    }

    std::optional<double> in(Units units) const {
        for (const Unit& each : units) {
            if (valid && lowered(unit) == each.name) return number * each.size;
        }
        return std::nullopt;
    }

    double number = 0;
    bool valid;
    std::string unit;
};

// The units ascend.
std::string format_in(double value, Units units) {
    const Unit* best = units.begin();
    for (const Unit& unit : units) {
        if (value >= unit.size) best = &unit;
    }
    return fmt::format("{:.4g} {}", value / best->size, best->name);
}

}  // namespace

std::optional<double> parse_rate(std::string_view text) {
    Quantity quantity(text);
    if (quantity.unit.empty() || quantity.unit.ends_with("B/s") || quantity.unit.ends_with("Bps")) {
        return std::nullopt;
    }
    for (const std::string_view ending : {"bit/s", "b/s", "bps", "bit"}) {
        if (!lowered(quantity.unit).ends_with(ending)) continue;
        quantity.unit.resize(quantity.unit.size() - ending.size());
        break;
    }
    return quantity.in({{"", 1}, {"k", 1e3}, {"m", 1e6}, {"g", 1e9}, {"t", 1e12}});
}

std::optional<double> parse_bytes(std::string_view text) {
    const Quantity quantity(text);
    if (quantity.unit.ends_with('b')) return std::nullopt;
    return quantity.in({{"", 1},
                        {"b", 1},
                        {"bytes", 1},
                        {"kb", 1e3},
                        {"mb", 1e6},
                        {"gb", 1e9},
                        {"kib", 0x1p10},
                        {"mib", 0x1p20},
                        {"gib", 0x1p30}});
}

std::optional<double> parse_nanoseconds(std::string_view text) {
    if (text == "0") return 0;
    return Quantity(text).in({{"ns", 1},
                              {"us", 1e3},
                              {"\xc2\xb5s", 1e3},
                              {"\xce\xbcs", 1e3},
                              {"ms", 1e6},
                              {"s", 1e9},
                              {"min", 60e9}});
}

std::optional<double> parse_fraction(std::string_view text) {
    return Quantity(text).in({{"", 1}, {"%", 0.01}});
}

std::string format_rate(double bits_per_second) {
    return format_in(bits_per_second,
                     {{"b/s", 1}, {"kb/s", 1e3}, {"Mb/s", 1e6}, {"Gb/s", 1e9}, {"Tb/s", 1e12}});
}

std::string format_bytes(std::uint64_t bytes) {
    const auto value = static_cast<double>(bytes);
    if (bytes % 1024 == 0 && bytes % 1000 != 0) {
        return format_in(value, {{"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}});
    }
    return format_in(value, {{"B", 1}, {"KB", 1e3}, {"MB", 1e6}, {"GB", 1e9}});
}

std::string format_time(std::chrono::nanoseconds time) {
    return format_in(static_cast<double>(time.count()),
                     {{"ns", 1}, {"us", 1e3}, {"ms", 1e6}, {"s", 1e9}});
}

}  // namespace uroce::toml_file
