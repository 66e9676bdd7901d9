#include "common/os/files.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include "common/os/process_limits.hpp"
#include "common/os/unique_fd.hpp"

namespace uroce {
namespace {

namespace fs = std::filesystem;

Mistake cannot(const char* action, const std::string& path, int error = errno) {
    return Mistake(std::string("cannot ") + action + ' ' + path + ": " + cause_of(error));
}

UniqueFd open_to_write(const fs::path& file, int flags) {
    return UniqueFd(::open(file.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0666));
}

bool write_all(const UniqueFd& file, std::string_view text) {
    while (file && !text.empty()) {
        const ssize_t size = TEMP_FAILURE_RETRY(::write(file.get(), text.data(), text.size()));
        if (size < 0) return false;
        text.remove_prefix(size);
    }
    return static_cast<bool>(file);
}

// Where to write the text before it takes the file's place. A device or a pipe has no such place.
fs::path draft_of(const fs::path& file) {
    std::error_code ignored;
    if (fs::exists(file, ignored) && !fs::is_regular_file(file, ignored)) return file;
    return file.parent_path() / (".uroce-draft-" + std::to_string(::getpid()));
}

fs::path behind_links(const std::string& path) {
    std::error_code error;
    const fs::path target = fs::canonical(path, error);
    return error ? fs::path(path) : target;
}

}  // namespace

std::string read_file(const std::string& path, bool may_be_missing, std::size_t most_mebibytes) {
    const UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file && errno == ENOENT && may_be_missing) return "";
    if (!file) throw cannot("read", path);
    std::string text;
    std::array<char, 16384> piece{};
    while (text.size() <= most_mebibytes << 20) {
        const ssize_t size = TEMP_FAILURE_RETRY(::read(file.get(), piece.data(), piece.size()));
        if (size < 0) throw cannot("read", path);
        if (size == 0) return text;
        text.append(piece.data(), size);
    }
    throw Mistake(path + " is over the limit of " + std::to_string(most_mebibytes) +
                  " MiB; check that it is the right file");
}

void write_file(const std::string& path, std::string_view text) {
    if (!write_all(open_to_write(path, O_TRUNC), text)) throw cannot("write", path);
}

void replace_file(const std::string& path, std::string_view text) {
    const fs::path file = behind_links(path);
    const fs::path draft = draft_of(file);
    if (draft == file) return write_file(path, text);
    const UniqueFd opened = open_to_write(draft, O_TRUNC);
    if (!opened) throw cannot("write", path);
    std::error_code ignored;
    if (fs::exists(file, ignored)) fs::permissions(draft, fs::status(file).permissions(), ignored);
    if (write_all(opened, text) && ::rename(draft.c_str(), file.c_str()) == 0) return;
    const int error = errno;
    fs::remove(draft, ignored);
    throw cannot("write", path, error);
}

void check_replaceable(const std::string& path) {
    for (const fs::path& file : {fs::path(path), draft_of(behind_links(path))}) {
        std::error_code ignored;
        const bool existed = fs::exists(fs::symlink_status(file, ignored));
        if (!open_to_write(file, O_APPEND)) throw cannot("write", path);
        if (!existed) fs::remove(file, ignored);
    }
}

std::string system_file(const std::string& path) {
    try {
        return trimmed(read_file(path, false, 256));
    } catch (const Mistake&) {
        return {};
    }
}

std::vector<std::string> names_in(const std::string& folder) {
    std::vector<std::string> names;
    std::error_code error;
    for (fs::directory_iterator entry(folder, error); entry != end(entry); entry.increment(error))
        names.push_back(entry->path().filename());
    std::erase_if(names, [](const std::string& name) { return name.starts_with('.'); });
    std::ranges::sort(names);
    return names;
}

std::string symlink_target_name(const std::string& path) {
    std::error_code ignored;
    return fs::read_symlink(path, ignored).filename();
}

}  // namespace uroce
