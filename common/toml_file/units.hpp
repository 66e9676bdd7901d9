// Quantities as people write them: a number and a unit, with or without a space.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace uroce::toml_file {

// Bits a second, from "100 Gb/s", "100Gbps", "100 Gbit/s" or "100G". "GB/s" is refused, since it
// may mean bytes.
std::optional<double> parse_rate(std::string_view text);
// From "4096", "150 KB" (1000) or "32 MiB" (1024). "Kb" is refused, since it may mean bits.
std::optional<double> parse_bytes(std::string_view text);
// From "500 ns", "1.5 us", "200 ms", "2 s" or "1 min".
std::optional<double> parse_nanoseconds(std::string_view text);
// From "0.05" or "5%".
std::optional<double> parse_fraction(std::string_view text);

std::string format_rate(double bits_per_second);
std::string format_bytes(std::uint64_t bytes);
std::string format_time(std::chrono::nanoseconds time);

}  // namespace uroce::toml_file
