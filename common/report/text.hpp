// Text and numbers as reports show them.
#pragma once

#include <string>
#include <string_view>

namespace uroce::report {

// Safe in an element or a quoted attribute, of HTML or SVG.
std::string escaped(std::string_view text);

// At least three significant digits, and no exponent: 0.0123, 12.3, 12345.
std::string figure(double value);

// 64 B, 4 KiB, 1 MiB; in bytes unless the larger unit is exact.
std::string byte_size(double bytes);

}  // namespace uroce::report
