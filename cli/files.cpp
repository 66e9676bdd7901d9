#include "cli/files.hpp"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <array>

#include "cli/failure.hpp"
#include "cli/text.hpp"
#include "common/os/unique_fd.hpp"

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

}  // namespace uroce::cli
