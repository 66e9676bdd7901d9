#include "common/toml_file/value.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <numeric>

#include "common/toml_file/units.hpp"

namespace uroce::toml_file {
namespace {

constexpr std::size_t max_shown_length = 60;

std::size_t edit_distance(std::string_view typed, std::string_view known) {
    std::vector<std::size_t> row(known.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const unsigned char letter : typed) {
        std::size_t diagonal = row[0]++;
        for (std::size_t i = 1; i < row.size(); ++i) {
            const std::size_t replaced = diagonal + (std::tolower(letter) == known[i - 1] ? 0 : 1);
            diagonal = row[i];
            row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
        }
    }
    return row.back();
}

template <typename Number>
std::optional<Number> parse_whole_text(const std::string& text) {
    Number number{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
    return number;
}

template <typename Number, typename Limit>
bool is_within(const std::optional<Number>& number, Limit least, Limit most) {
    return number && *number >= static_cast<Number>(least) && *number <= static_cast<Number>(most);
}

}  // namespace

std::string shortened(std::string_view text) {
    return std::string(text.substr(0, max_shown_length));
}

// By the share of letters that differ, or short words would be near to everything.
std::size_t nearest(std::string_view typed, const Words& words) {
    typed = typed.substr(0, max_shown_length);
    const auto distance = [&](std::string_view word) {
        return 1000 * edit_distance(typed, word) / (typed.size() + word.size());
    };
    return std::ranges::min_element(words, {}, distance) - words.begin();
}

void Value::refuse(const std::string& mistake) const {
    throw Mistake(origin_ + ": " + mistake);
}

std::string Value::canonical() const {
    std::vector<std::string> parts;
    parts.reserve(children_.size());
    for (const Value& child : children_) parts.push_back(child.canonical());
    if (kind_ == Kind::table) std::ranges::sort(parts);
    std::string text = key_ + '=' + std::to_string(text_.size()) + ':' + text_ + '{';
    for (const std::string& part : parts) text += part;
    return text + '}';
}

void Value::refuse_value(const std::string& wanted) const {
    std::string given = shortened(text_);
    if (kind_ == Kind::text) given = '"' + given + '"';
    if (kind_ == Kind::table) given = "a table";
    if (kind_ == Kind::list) given = "a list";
    if (kind_ == Kind::date) given = "a date or a time of day";
    refuse(fmt::format("{} cannot be {}; give {}", shortened(key_), given, wanted));
}

std::span<const Value> Value::entries() const {
    if (kind_ != Kind::table) refuse_value("a table of keys");
    return children_;
}

void Value::allow_only(const Words& keys) const {
    for (const Value& entry : entries()) {
        if (std::ranges::find(keys, entry.key_) != keys.end()) continue;
        entry.refuse("unknown key " + shortened(entry.key_) + (key_.empty() ? "" : " in " + key_) +
                     (keys.empty() ? ""
                                   : "; the nearest valid key is " +
                                         std::string(keys[nearest(entry.key_, keys)])));
    }
}

const Value* Value::find(std::string_view key) const {
    for (const Value& entry : entries()) {
        if (entry.key_ == key) return &entry;
    }
    return nullptr;
}

const Value& Value::at(std::string_view key) const {
    if (const Value* entry = find(key)) return *entry;
    refuse(fmt::format("{} needs the key {}", key_.empty() ? "the file" : key_, key));
}

std::span<const Value> Value::items() const {
    return kind_ == Kind::list ? std::span(children_) : std::span(this, 1);
}

bool Value::boolean() const {
    if (kind_ != Kind::boolean) refuse_value("true or false, without quotes");
    return text_ == "true";
}

const std::string& Value::text() const {
    if (kind_ != Kind::text) refuse_value("text in quotes");
    return text_;
}

const std::string& Value::name() const {
    if (text().empty() || text_ != printable(text_)) refuse_value("one line of text");
    return text_;
}

std::string Value::path() const {
    return name().starts_with('/') ? text_ : origin_.substr(0, origin_.rfind('/') + 1) + text_;
}

std::size_t Value::choice(const Words& words) const {
    const auto lower = [](unsigned char letter) { return std::tolower(letter); };
    std::string all;
    for (std::size_t i = 0; i < words.size(); ++i) {
        if (std::ranges::equal(text_, words[i], {}, lower, lower)) return i;
        all += fmt::format("{}\"{}\"",
                           i == 0                  ? ""
                           : i + 1 == words.size() ? " or "
                                                   : ", ",
                           words[i]);
    }
    refuse_value(all);
}

std::int64_t Value::integer(std::int64_t least, std::int64_t most) const {
    const auto value = parse_whole_text<std::int64_t>(text_);
    if (value && is_within(value, least, most)) return *value;
    refuse_value(fmt::format("a whole number from {} to {}", least, most));
}

double Value::number(double least, double most) const {
    const auto value = parse_whole_text<double>(text_);
    if (value && is_within(value, least, most)) return *value;
    refuse_value(fmt::format("a number from {} to {}", least, most));
}

double Value::fraction() const {
    const std::optional<double> value = parse_fraction(text_);
    if (value && *value <= 1) return *value;
    refuse_value("0 to 1, or a percentage as in \"5%\"");
}

double Value::rate(double least, double most) const {
    const std::optional<double> value = parse_rate(text_);
    if (value && is_within(value, least, most)) return *value;
    refuse_value(fmt::format(R"(a rate from "{}" to "{}")", format_rate(least), format_rate(most)));
}

std::uint64_t Value::bytes(std::uint64_t least, std::uint64_t most) const {
    const std::optional<double> value = kind_ == Kind::real ? std::nullopt : parse_bytes(text_);
    if (value && is_within(value, least, most)) return std::llround(*value);
    refuse_value(
        fmt::format(R"(a size from "{}" to "{}")", format_bytes(least), format_bytes(most)));
}

std::chrono::nanoseconds Value::time(std::chrono::nanoseconds least,
                                     std::chrono::nanoseconds most) const {
    const std::optional<double> value = parse_nanoseconds(text_);
    if (value && is_within(value, least.count(), most.count())) {
        return std::chrono::nanoseconds(std::llround(*value));
    }
    refuse_value(fmt::format(R"(a time from "{}" to "{}")", format_time(least), format_time(most)));
}

}  // namespace uroce::toml_file
