// Errors off the packet path. Their text is meant for the user.
#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>

#include "common/base/text.hpp"
#include "common/os/process_limits.hpp"
#include "common/os/unique_fd.hpp"

namespace uroce {

class Error : public std::runtime_error {
public:
    explicit Error(int error_number, const std::string& explanation = {})
        : std::runtime_error(explanation), number_(error_number) {}

    int number() const { return number_; }

private:
    int number_;
};

// Something is wrong with the command line. The text is for the user.
struct UsageError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// Something is wrong with a file that the user named, or with what it says. The text is for that
// user, and has no control characters.
struct Mistake : std::runtime_error {
    explicit Mistake(const std::string& text) : std::runtime_error(printable(text)) {}
};

// A failure that one setting is to blame for.
struct SettingError : Error {
    SettingError(const Error& cause, std::string blamed_key, std::string blamed_text = {})
        : Error(cause), key(std::move(blamed_key)), text(std::move(blamed_text)) {}

    std::string key;
    std::string text;  // which of the key's values; if empty, its first
};

// Runs `work`, and blames any Error of it on the setting `key`, unless it blames another.
template <typename Work>
auto blaming(const char* key, const Work& work) {
    try {
        return work();
    } catch (const SettingError&) {
        throw;
    } catch (const Error& error) {
        throw SettingError(error, key);
    }
}

[[noreturn]] inline void throw_errno(const std::string& action, int number = errno) {
    throw Error(number, "cannot " + action + ": " + cause_of(number));
}

inline UniqueFd checked_fd(int fd, const char* action) {
    if (fd < 0) throw_errno(action);
    return UniqueFd(fd);
}

}  // namespace uroce
