// A link's settings in the user's words, from flags or from a file, before they are checked.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/os/errors.hpp"

namespace uroce {

// One value of one setting.
struct GivenValue {
    std::string key;
    std::string text;
    std::string origin;  // "FILE:LINE", or empty for the command line

    // Both throw a SettingError. The second starts its message with "--KEY TEXT".
    [[noreturn]] void blame(const std::string& message) const;
    [[noreturn]] void refuse(const std::string& predicate) const;
    // Refuses any other text as not being `what`.
    unsigned number(unsigned least, unsigned most, const std::string& what,
                    const std::string& unit = {}) const;
};

struct LinkRequest {
    std::string name;
    std::vector<GivenValue> values;
    bool lid = false;
    bool leave_when_unused = false;

    // The key's first value, or with a `text` the first that reads so.
    const GivenValue* find(std::string_view key, std::string_view text = {}) const;
    // "FILE:LINE: key KEY: " if the failure blames a value from a file, and otherwise empty.
    std::string place_of(const std::exception& failure) const;
};

// Adds the file's settings to those of the flags, which override them, and returns its key
// `foreground`. Throws a Mistake if the file's form is wrong. Its values are checked later.
bool add_file_settings(const std::string& path, LinkRequest& request);

}  // namespace uroce
