#include "cli/system/installation.hpp"

#include <filesystem>
#include <string_view>

#include "cli/failure.hpp"
#include "cli/link/connection.hpp"
#include "host_abi/heir_marks.hpp"

namespace uroce::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* provider_file = "liburoce.so";
constexpr const char* provider_folder_name = "uroce";

// A list of paths in the environment. The loader knows no way to escape its separators.
struct LoaderList {
    const char* variable;
    const char* separators;
    bool holds_folders;
};

constexpr LoaderList library_path{"LD_LIBRARY_PATH", ":;", true};
constexpr LoaderList preloads{"LD_PRELOAD", ": ", false};

bool is_provider(const fs::path& file) {
    std::error_code missing;
    return file.filename() == provider_file && fs::exists(file, missing) &&
           fs::canonical(file.parent_path(), missing).filename() == provider_folder_name;
}

// The list's present value, less the provider.
std::string others_in(const LoaderList& list) {
    const char* value = std::getenv(list.variable);
    std::string others;
    for (std::string_view rest = value != nullptr ? value : ""; !rest.empty();) {
        const fs::path entry = rest.substr(0, rest.find_first_of(list.separators));
        rest.remove_prefix(std::min(rest.size(), entry.native().size() + 1));
        if (!is_provider(list.holds_folders ? entry / provider_file : entry)) {
            others += ':' + entry.native();
        }
    }
    return others.empty() ? others : others.substr(1);
}

std::string with_first(const LoaderList& list, const fs::path& entry) {
    const std::string others = others_in(list);
    return others.empty() ? entry.native() : entry.native() + ':' + others;
}

bool loader_accepts(const fs::path& path) {
    return path.native().find_first_of(":; $") == std::string::npos;
}

// The provider's folder or, if the loader would misread its name, a symbolic link to it.
fs::path provider_folder() {
    const fs::path file = installed_path(fs::path("../lib") / provider_folder_name / provider_file);
    auto folder = file.parent_path();
    if (loader_accepts(folder)) return folder;

    auto alias = fs::absolute(prepared_runtime_dir().path()) /
                 ("provider-" + std::to_string(fs::hash_value(folder)));
    if (!loader_accepts(alias)) {
        throw Failure("the loader cannot take " + folder.string() +
                      ", whose name has a space, ':', ';' or '$'; move uroce, or set " +
                      abi::runtime_dir_variable + " to a folder without them");
    }
    if (::symlink(folder.c_str(), alias.c_str()) != 0 && errno != EEXIST) {
        throw system_failure("cannot create " + alias.string());
    }
    return alias;
}

}  // namespace

std::string absolute_path(const std::string& path) {
    return path.empty() ? path : fs::weakly_canonical(fs::absolute(path)).native();
}

std::string installed_path(const std::string& from_bin) {
    const auto path =
        (fs::read_symlink("/proc/self/exe").parent_path() / from_bin).lexically_normal();
    if (!fs::exists(path)) {
        throw Failure(path.string() + " is missing; build or install all of uroce (`./dev build`)");
    }
    return path;
}

// Only one of the two lists gets the provider. In the library path, its front would hide a
// libibverbs that the program brings along.
Variables loader_variables(bool preload) {
    const fs::path folder = provider_folder();
    const LoaderList& chosen = preload ? preloads : library_path;
    const LoaderList& other = preload ? library_path : preloads;
    Variables variables{
        {chosen.variable, with_first(chosen, preload ? folder / provider_file : folder)}};
    if (std::getenv(other.variable) != nullptr) variables[other.variable] = others_in(other);
    return variables;
}

void forget_provider() {
    abi::HeirMark::shed_all();
    for (const LoaderList& list : {library_path, preloads}) {
        if (const std::string others = others_in(list); others.empty()) {
            ::unsetenv(list.variable);
        } else {
            ::setenv(list.variable, others.c_str(), 1);
        }
    }
}

}  // namespace uroce::cli
