// What a user's TOML file says. Every complaint names the file and the line.
//
//     const Value file = load(path);
//     file.allow_only({"rate", "port"});
//     if (const Value* rate = file.find("rate")) settings.rate = rate->rate(1e6, 1e12);
//     for (const Value& port : file.at("port").items()) ...
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/os/errors.hpp"

namespace uroce::toml_file {

using Words = std::vector<std::string_view>;

class Value {
public:
    enum class Kind : std::uint8_t { table, list, text, integer, real, boolean, date };

    Kind kind() const { return kind_; }
    // An item has its list's key.
    const std::string& key() const { return key_; }
    // "FILE:LINE"
    const std::string& origin() const { return origin_; }
    [[noreturn]] void refuse(const std::string& mistake) const;
    // The same for two values that differ only in layout, comments and the order of keys.
    std::string canonical() const;

    // ---- Each of the rest refuses a value of another kind, or one out of range.

    // A table's values, in the order of the file.
    std::span<const Value> entries() const;
    // Refuses any other key, and names the nearest of these.
    void allow_only(const Words& keys) const;
    const Value* find(std::string_view key) const;
    const Value& at(std::string_view key) const;

    // A value that is no list counts as a list of one.
    std::span<const Value> items() const;

    bool boolean() const;
    const std::string& text() const;
    // One line that is not empty.
    const std::string& name() const;
    // A relative one starts from the file's folder.
    std::string path() const;
    // The index of the word, in any letter case.
    std::size_t choice(const Words& words) const;
    std::int64_t integer(std::int64_t least, std::int64_t most) const;
    double number(double least, double most) const;

    // See units.hpp for the spellings.
    double fraction() const;
    double rate(double least, double most) const;
    std::uint64_t bytes(std::uint64_t least, std::uint64_t most) const;
    std::chrono::nanoseconds time(std::chrono::nanoseconds least,
                                  std::chrono::nanoseconds most) const;

private:
    friend class Parser;

    [[noreturn]] void refuse_value(const std::string& wanted) const;

    Kind kind_ = Kind::table;
    std::string key_;
    std::string origin_;
    std::string text_;  // of a number or a boolean too
    std::vector<Value> children_;
};

// What to add to two complaints, from a reader that knows its keys.
struct Advice {
    std::string when_empty;
    // Gets the first word of a line that is not TOML.
    std::function<std::string(std::string_view)> about_key;
};

// Both take any line ends, a BOM, and no-break spaces.
Value load(const std::string& path, const Advice& advice = {});
Value parse(std::string_view text, const std::string& file_name, const Advice& advice = {});

// The index of the word that was probably meant. There must be one.
std::size_t nearest(std::string_view typed, const Words& words);

// Cut to a length that suits a message.
std::string shortened(std::string_view text);

}  // namespace uroce::toml_file
