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
        void* data =
            ::mmap(nullptr, size, protection, MAP_SHARED | flags, fd, static_cast<off_t>(offset));
        Mapping mapping;
        if (data != MAP_FAILED) {
            mapping.data_ = static_cast<std::byte*>(data);
            mapping.size_ = size;
        }
        return mapping;
    }

    explicit operator bool() const { return data_ != nullptr; }
    std::byte* data() const { return data_; }
    std::size_t size() const { return size_; }

private:
    void swap(Mapping& other) noexcept {
        std::swap(data_, other.data_);
        std::swap(size_, other.size_);
    }

    std::byte* data_ = nullptr;
    std::size_t size_ = 0;
};

}  // namespace uroce
