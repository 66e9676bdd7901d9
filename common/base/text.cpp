#include "common/base/text.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace uroce {

std::string trimmed(std::string_view text) {
    constexpr std::string_view spaces = " \t\r\n";
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(spaces)));
    return std::string(text.substr(0, text.find_last_not_of(spaces) + 1));
}

std::vector<std::string> split(std::string_view text, std::string_view separators) {
    std::vector<std::string> pieces;
    while (!text.empty()) {
        const std::string_view piece = text.substr(0, text.find_first_of(separators));
        if (!piece.empty()) pieces.emplace_back(piece);
        text.remove_prefix(std::min(text.size(), piece.size() + 1));
    }
    return pieces;
}

std::vector<std::string> items_of(const std::string& list) {
    std::vector<std::string> items;
    for (std::size_t at = 0; at <= list.size(); at += items.back().size() + 1)
        items.push_back(list.substr(at, list.find(',', at) - at));
    return items;
}

std::string field(std::string_view text, std::string_view name, char separator) {
    for (const std::string& line : split(text, "\n")) {
        const std::size_t end = line.find(separator);
        if (end != std::string::npos && trimmed(line.substr(0, end)) == name) {
            return trimmed(line.substr(end + 1));
        }
    }
    return {};
}

std::optional<std::uint64_t> whole_number(std::string_view text, int base) {
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
    if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
    return value;
}

std::string printable(std::string text) {
    std::replace_if(
        text.begin(), text.end(), [](unsigned char c) { return std::iscntrl(c) != 0; }, '?');
    return text;
}

std::string comma_separated(const std::vector<std::string>& words) {
    std::string text;
    for (const std::string& word : words) text.append(text.empty() ? "" : ",").append(word);
    return text;
}

}  // namespace uroce
