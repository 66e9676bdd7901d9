// Stands in front of functions of the C library, and calls what stood there before.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>

#include "verbs_provider/attach/loaded.hpp"

namespace uroce::provider {

template <std::size_t size>
struct SymbolName {
    constexpr SymbolName(const char (&name)[size]) {  // NOLINT(*-c-arrays, *-explicit-*)
        std::copy_n(name, size, text.begin());
    }
    std::array<char, size> text{};
};

// Each is looked up at loading, as the loader's lock is not safe in a signal handler. Another
// library's constructor may need it sooner.
template <SymbolName name>
class NextDefinition {
public:
    static void* get() noexcept {
        static_cast<void>(at_loading_);
        void* known = found_.load(std::memory_order_relaxed);
        return known != nullptr ? known : (found_ = next_definition(name.text.data()));
    }

private:
    static inline constinit std::atomic<void*> found_ = nullptr;
    static inline void* const at_loading_ = get();
};

// Without the `noexcept` of the headers, which would end the process when a thread is cancelled.
template <typename Result, typename... Arguments>
auto cancellable(Result (*function)(Arguments...)) -> decltype(function);
template <typename Result, typename... Arguments>
auto cancellable(Result (*function)(Arguments..., ...)) -> decltype(function);

}  // namespace uroce::provider

#define UROCE_NEXT_AS(Type, function) \
    reinterpret_cast<Type>(uroce::provider::NextDefinition<#function>::get())
#define UROCE_NEXT(function) \
    UROCE_NEXT_AS(decltype(uroce::provider::cancellable(&::function)), function)

// Begins our definition of `function`. In C++ it is `our_function`, which keeps it clear of the
// headers' macros and inline wrappers.
#define UROCE_INTERPOSE(Result, function, ...)                                                   \
    extern "C" [[gnu::visibility("default")]] Result our_##function(__VA_ARGS__) asm(#function); \
    Result our_##function(__VA_ARGS__)
