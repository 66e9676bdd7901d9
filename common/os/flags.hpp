// Runs CLI11 on a command line. It is slow to compile, so only one file of a program includes this.
#pragma once

#include <CLI/CLI.hpp>

#include "common/os/errors.hpp"

namespace uroce {

// Fills in the flags that `app` defines, and returns the other words. Throws a UsageError.
inline std::vector<std::string> parse_flags(CLI::App& app, int argc, char** argv) {
    std::vector<std::string> reversed;
    for (int i = argc - 1; i > 0; --i) {
        std::string word = argv[i];
        // After `--flag=`, CLI11 would take the next word for the value.
        if (word.starts_with("--") && word.find('=') == word.size() - 1) {
            word.pop_back();
            reversed.emplace_back();
        }
        reversed.push_back(word);
    }
    try {
        app.allow_extras()->parse(reversed);
    } catch (const CLI::ArgumentMismatch&) {
        throw UsageError(std::string(argv[argc - 1]) + " needs a value");
    } catch (const CLI::ParseError& mistake) {
        throw UsageError(mistake.what());
    }
    std::vector<std::string> words = app.remaining();
    for (auto word = words.begin(); word != words.end(); ++word) {
        if (*word == "--") {
            words.erase(word);
            break;
        }
        if (word->starts_with('-') && *word != "-") throw UsageError("unknown flag " + *word);
    }
    return words;
}

}  // namespace uroce
