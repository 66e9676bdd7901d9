#include "verbs_provider/memory/diversion.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <sys/mman.h>
#include <unistd.h>
#include <valgrind/valgrind.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <utility>

#include "common/net/bytes.hpp"
#include "verbs_provider/memory/address_space.hpp"

namespace uroce::provider {

std::byte* libc_function(const char* name) {
    void* libc = ::dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
    return libc != nullptr ? static_cast<std::byte*>(::dlsym(libc, name)) : nullptr;
}

#ifdef __x86_64__

namespace {

// The instructions that UCX, libfabric, Open MPI and we divert a function with.
constexpr std::string_view landing_pad = "\xf3\x0f\x1e\xfa";  // endbr64
constexpr std::string_view jump_near = "\xe9";                // and a 32-bit distance
constexpr std::string_view load_rax = "\x48\xb8";             // and an address
constexpr std::string_view load_r11 = "\x49\xbb";             // and an address
constexpr std::string_view jump_to_rax = "\xff\xe0";
constexpr std::string_view jump_to_r11 = "\x41\xff\xe3";
constexpr std::string_view breakpoint = "\xcc";

constexpr std::size_t near_jump_bytes = jump_near.size() + sizeof(std::int32_t);
constexpr std::size_t load_bytes = load_rax.size() + sizeof(void*);

bool begins_with(const std::byte* code, std::string_view instruction) {
    return std::memcmp(code, instruction.data(), instruction.size()) == 0;
}

const std::byte* past_landing_pad(const std::byte* function) {
    return begins_with(function, landing_pad) ? function + landing_pad.size() : function;
}

// The first 16 bytes of `function`, which is aligned to that many, with a jump at their start.
std::array<std::uint64_t, 2> with_jump(const std::byte* function, void* target) {
    auto words = wire::load<std::array<std::uint64_t, 2>>(function);
    auto* cursor = reinterpret_cast<char*>(words.data());
    const auto emit = [&cursor](std::string_view opcode, const auto&... operand) {
        cursor += opcode.copy(cursor, opcode.size());
        ((std::memcpy(cursor, &operand, sizeof operand), cursor += sizeof operand), ...);
    };
    const auto address = reinterpret_cast<std::intptr_t>(target);
    const std::intptr_t distance =
        address - reinterpret_cast<std::intptr_t>(function + near_jump_bytes);
    if (std::in_range<std::int32_t>(distance)) {
        emit(jump_near, static_cast<std::int32_t>(distance));
    } else {
        // The jump avoids r11, which libfabric takes as the sign of a rival registration cache.
        emit(load_rax, address);
        emit(jump_to_rax);
    }
    return words;
}

}  // namespace

void* diverted_to(const std::byte* function) {
    const std::byte* code = past_landing_pad(function);
    if (begins_with(code, jump_near)) {
        return const_cast<std::byte*>(code) + near_jump_bytes +
               wire::load<std::int32_t>(code + jump_near.size());
    }
    const bool jumps_far =
        (begins_with(code, load_rax) && begins_with(code + load_bytes, jump_to_rax)) ||
        (begins_with(code, load_r11) && begins_with(code + load_bytes, jump_to_r11));
    if (!jumps_far) return nullptr;
    return reinterpret_cast<void*>(wire::load<std::uintptr_t>(code + load_rax.size()));
}

bool has_breakpoint(const std::byte* function) {
    return begins_with(past_landing_pad(function), breakpoint);
}

int divert(std::byte* function, void* replacement) {
    const std::array<std::uint64_t, 2> words = with_jump(function, replacement);
    const auto start = reinterpret_cast<std::uintptr_t>(function);
    const AddressRange pages = touched_pages({start, start + sizeof words});
    auto* first_page = reinterpret_cast<void*>(pages.start);
    if (::mprotect(first_page, pages.size(), PROT_READ | PROT_WRITE | PROT_EXEC) != 0) {
        // A hardened service may not make code writable, but may write to it as a debugger does.
        const UniqueFd memory(::open("/proc/thread-self/mem", O_WRONLY | O_CLOEXEC));
        const auto place = static_cast<off_t>(start);
        if (!memory || ::pwrite(memory.get(), words.data(), sizeof words, place) <= 0) return errno;
    } else {
        // A near jump takes effect in one store, which other threads cannot see half of.
        auto* code = reinterpret_cast<std::uint64_t*>(function);
        std::atomic_ref(code[1]).store(words[1]);
        std::atomic_ref(code[0]).store(words[0]);
        ::mprotect(first_page, pages.size(), PROT_READ | PROT_EXEC);
    }
    // Valgrind would go on running the function as it first saw it.
    VALGRIND_DISCARD_TRANSLATIONS(function, sizeof words);
    return 0;
}

long plain_system_call(long number, long a, long b, long c, long d, long e, long f) {
    register long r10 asm("r10") = d;
    register long r8 asm("r8") = e;
    register long r9 asm("r9") = f;
    asm volatile("syscall"
                 : "+a"(number)
                 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                 : "rcx", "r11", "memory");
    constexpr long highest_errno = 4095;
    if (number >= 0 || number < -highest_errno) return number;
    errno = static_cast<int>(-number);
    return -1;
}

#else

void* diverted_to(const std::byte* /*function*/) {
    return nullptr;
}

bool has_breakpoint(const std::byte* /*function*/) {
    return false;
}

int divert(std::byte* /*function*/, void* /*replacement*/) {
    return EOPNOTSUPP;
}

long plain_system_call(long number, long a, long b, long c, long d, long e, long f) {
    return ::syscall(number, a, b, c, d, e, f);
}

#endif

}  // namespace uroce::provider
