#include "common/toml_file/files.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "common/toml_file/value.hpp"

namespace uroce::toml_file {
namespace {

Mistake cannot(const char* action, const std::string& path) {
    const char* cause = std::strerror(errno);
    return Mistake(std::string("cannot ") + action + ' ' + path + ": " + cause);
}

// Where to write the text before it takes the file's place. A device or a pipe has no such place.
std::filesystem::path draft_of(const std::filesystem::path& file) {
    std::error_code ignored;
    if (std::filesystem::exists(file, ignored) && !std::filesystem::is_regular_file(file, ignored))
        return file;
    return file.parent_path() / (".uroce-draft-" + std::to_string(::getpid()));
}

std::filesystem::path behind_links(const std::string& path) {
    std::error_code error;
    const std::filesystem::path target = std::filesystem::canonical(path, error);
    return error ? std::filesystem::path(path) : target;
}

}  // namespace

std::string read_text(const std::string& path, bool may_be_missing, std::size_t most_mebibytes) {
    std::ifstream file(path, std::ios::binary);
    if (!file && errno == ENOENT && may_be_missing) return "";
    if (!file) throw cannot("read", path);
    std::string text;
    for (std::array<char, 1 << 16> piece{}; !file.eof(); text.append(piece.data(), file.gcount())) {
        if (file.read(piece.data(), piece.size()).bad()) throw cannot("read", path);
        if (text.size() + file.gcount() <= most_mebibytes << 20) continue;
        throw Mistake(path + " is over the limit of " + std::to_string(most_mebibytes) +
                      " MiB; check that it is the right file");
    }
    return text;
}

void write_text(const std::string& path, const std::string& text) {
    const std::filesystem::path file = behind_links(path);
    const std::filesystem::path draft = draft_of(file);
    std::error_code ignored;
    std::ofstream stream(draft, std::ios::binary);
    if (draft != file && std::filesystem::exists(file, ignored))
        std::filesystem::permissions(draft, std::filesystem::status(file).permissions(), ignored);
    if ((stream << text).flush() && (draft == file || ::rename(draft.c_str(), file.c_str()) == 0))
        return;
    const Mistake mistake = cannot("write", path);
    if (draft != file) std::filesystem::remove(draft, ignored);
    throw Mistake(mistake);
}

void check_writable(const std::string& path) {
    for (const std::filesystem::path& file :
         {std::filesystem::path(path), draft_of(behind_links(path))}) {
        std::error_code ignored;
        const bool existed =
            std::filesystem::exists(std::filesystem::symlink_status(file, ignored));
        if (!std::ofstream(file, std::ios::app)) throw cannot("write", path);
        if (!existed) std::filesystem::remove(file, ignored);
    }
}

}  // namespace uroce::toml_file
