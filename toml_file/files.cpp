#include "toml_file/files.hpp"

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "toml_file/value.hpp"

namespace uroce::toml_file {
namespace {

constexpr std::size_t max_file_bytes = 1 << 20;

Mistake cannot(const char* action, const std::string& path) {
    const char* cause = std::strerror(errno);
    return Mistake(std::string("cannot ") + action + ' ' + path + ": " + cause);
}

}  // namespace

std::string read_text(const std::string& path, bool may_be_missing) {
    std::string text(max_file_bytes + 1, '\0');
    std::ifstream file(path, std::ios::binary);
    if (!file && errno == ENOENT && may_be_missing) return "";
    if (!file || file.read(text.data(), static_cast<std::streamsize>(text.size())).bad()) {
        throw cannot("read", path);
    }
    text.resize(file.gcount());
    if (text.size() > max_file_bytes) {
        throw Mistake(path + " is over the limit of 1 MiB; check that it is the right file");
    }
    return text;
}

void write_text(const std::string& path, const std::string& text) {
    std::ofstream file(path, std::ios::binary);
    if (!(file << text).flush()) throw cannot("write", path);
}

void check_writable(const std::string& path) {
    std::error_code ignored;
    const bool existed = std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
    if (!std::ofstream(path, std::ios::app)) throw cannot("write", path);
    if (!existed) std::filesystem::remove(path, ignored);
}

}  // namespace uroce::toml_file
