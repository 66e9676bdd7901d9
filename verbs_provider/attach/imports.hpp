// Redirects calls that the loader has bound elsewhere, in the libraries that are loaded now. Call
// these again to reach those that come later.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace uroce::provider {

struct Redirection {
    // A replacement reaches the original by calling it in the ordinary way.
    template <typename Function>
    Redirection(std::string_view name, Function* function)
        : symbol(name), replacement(reinterpret_cast<void*>(function)) {}

    std::string_view symbol;
    void* replacement;
};

// In every library whose file name begins so, and in no other.
void redirect_imports(std::string_view library, std::span<const Redirection> redirections);

// Binds everyone to the functions that we export, as preloading does.
void claim_imports();
// The same for what came with the handle `library`, but for functions that those define themselves.
void claim_imports_below(void* library, std::span<const std::string> earlier);

// From here on, librdmacm's new event channels are ours and not the kernel's: see
// cm/device_node.cpp.
void redirect_librdmacm();

}  // namespace uroce::provider
