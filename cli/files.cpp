#include "cli/files.hpp"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "cli/failure.hpp"
#include "host_abi/unique_fd.hpp"

namespace uroce::cli {

std::string read_file(const std::string& path, std::size_t max_bytes) {
    const UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file) throw system_failure("cannot read " + path);
    std::string text;
    std::array<char, 16384> piece{};
    while (text.size() <= max_bytes) {
        const ssize_t size = TEMP_FAILURE_RETRY(::read(file.get(), piece.data(), piece.size()));
        if (size < 0) throw system_failure("cannot read " + path);
        if (size == 0) return text;
        text.append(piece.data(), size);
    }
    throw Failure(path + " is over the limit of " + std::to_string(max_bytes >> 20) +
                  " MiB; check that it is the right file");
}

void write_file(const std::string& path, std::string_view text) {
    const UniqueFd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
    if (!file) throw system_failure("cannot write " + path);
    while (!text.empty()) {
        const ssize_t size = TEMP_FAILURE_RETRY(::write(file.get(), text.data(), text.size()));
        if (size < 0) throw system_failure("cannot write " + path);
        text.remove_prefix(size);
    }
}

std::string system_file(const std::string& path) {
    try {
        return trimmed(read_file(path, 256 << 20));
    } catch (const Failure&) {
        return {};
    }
}

std::vector<std::string> names_in(const std::string& folder) {
    std::vector<std::string> names;
    DIR* listing = ::opendir(folder.c_str());
    if (listing == nullptr) return names;
    while (const dirent* entry = ::readdir(listing)) {
        if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
    }
    ::closedir(listing);
    std::sort(names.begin(), names.end());
    return names;
}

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

}  // namespace uroce::cli
