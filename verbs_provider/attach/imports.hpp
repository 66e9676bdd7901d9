// Redirects one library's calls of a C function to ours, and leaves every other caller alone.
#pragma once

#include <span>

namespace uroce::provider {

struct Redirection {
    // `library` is a shell pattern for the file's name, such as "librdmacm.so*". The program itself
    // has the name "". A replacement reaches the original by calling it in the ordinary way.
    template <typename Function>
    Redirection(const char* library_pattern, const char* symbol_name, Function* function)
        : library(library_pattern),
          symbol(symbol_name),
          replacement(reinterpret_cast<void*>(function)) {}

    const char* library;
    const char* symbol;
    void* replacement;
};

// Acts on the libraries that are loaded now. Call it again to reach those that come later.
void redirect_imports(std::span<const Redirection> redirections);

// The three sets of redirections, in interfaces.cpp, kernel_paths.cpp and cm/device_node.cpp.
void redirect_interface_list();
void redirect_kernel_paths();
// From here on, librdmacm's new event channels are ours and not the kernel's.
void redirect_librdmacm();

}  // namespace uroce::provider
