#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <utility>

namespace uroce {

// Owns a range of address space.
class Mapping {
public:
    Mapping() = default;
    Mapping(Mapping&& other) noexcept { swap(other); }
    Mapping& operator=(Mapping&& other) noexcept {
        Mapping(std::move(other)).swap(*this);
        return *this;
    }
    ~Mapping() {
        if (data_ != nullptr) ::munmap(data_, size_);
    }

    // Empty, with errno set, on failure.
    static Mapping shared(int fd, std::size_t size, std::uint64_t offset = 0,
                          int protection = PROT_READ | PROT_WRITE, int flags = 0) {
        return {
            ::mmap(nullptr, size, protection, MAP_SHARED | flags, fd, static_cast<off_t>(offset)),
            size};
    }
    static Mapping anonymous(std::size_t size) {
        return {::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                size};
    }

    explicit operator bool() const { return data_ != nullptr; }
    std::byte* data() const { return data_; }
    std::size_t size() const { return size_; }

private:
    Mapping(void* data, std::size_t size) {
        if (data == MAP_FAILED) return;
        data_ = static_cast<std::byte*>(data);
        size_ = size;
    }

    void swap(Mapping& other) noexcept {
        std::swap(data_, other.data_);
        std::swap(size_, other.size_);
    }

    std::byte* data_ = nullptr;
    std::size_t size_ = 0;
};

}  // namespace uroce
