#include "verbs_provider/attach/journal.hpp"

#include <fcntl.h>

#include <cstring>

#include "verbs_provider/attach/loaded.hpp"
#include "verbs_provider/boundary.hpp"

namespace uroce::provider {
namespace {

// A copy, since servers overwrite their environment.
const char* journal_path() {
    static const char* const copy = [] {
        const char* path = ::secure_getenv(abi::journal::variable);
        return path != nullptr ? ::strdup(path) : nullptr;
    }();
    return copy;
}

[[gnu::constructor]] void note_loading() {
    note(Step::loaded, program_invocation_short_name);
    note_libraries();
}

}  // namespace

// The file is opened each time, since daemons close what they do not know.
void note(Step step, std::string_view subject) noexcept {
    if (journal_path() == nullptr) return;
    attempt_unnoticed([&] {
        const std::string entry = static_cast<char>(step) + std::string(subject) + '\0';
        const UniqueFd journal(
            ::open(journal_path(), O_WRONLY | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
        require(::write(journal.get(), entry.data(), entry.size()) > 0);
    });
}

void note_libraries() noexcept {
    if (journal_path() == nullptr) return;
    attempt([] {
        for (const std::string& path : loaded_paths()) note(Step::library, path);
    });
}

}  // namespace uroce::provider
