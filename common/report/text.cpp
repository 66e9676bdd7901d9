#include "common/report/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace uroce::report {

std::string escaped(std::string_view text) {
    constexpr std::string_view special = "&<>\"'";
    std::string safe;
    for (const char c : text) {
        if (special.find(c) != std::string_view::npos) {
            safe += fmt::format("&#{};", int{c});
        } else {
            const bool control = static_cast<unsigned char>(c) < ' ' && c != '\n' && c != '\t';
            safe += control ? '?' : c;
        }
    }
    return safe;
}

std::string figure(double value) {
    if (!std::isfinite(value)) return "-";
    if (value == 0) return "0";
    const int exponent = static_cast<int>(std::floor(std::log10(std::abs(value))));
    return fmt::format("{:.{}f}", value, std::clamp(2 - exponent, 0, 9));
}

std::string byte_size(double bytes) {
    const char* unit = "B";
    for (const char* larger : {"KiB", "MiB", "GiB"}) {
        if (bytes < 1024 || std::fmod(bytes, 1024) != 0) break;
        bytes /= 1024;
        unit = larger;
    }
    return fmt::format("{:.0f} {}", bytes, unit);
}

}  // namespace uroce::report
