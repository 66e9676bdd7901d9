// A queue that allocates only when it is given its capacity.
#pragma once

#include <algorithm>
#include <bit>
#include <cassert>
#include <cstdint>
#include <vector>

namespace uroce {

template <typename T>
class FixedQueue {
public:
    FixedQueue() = default;
    explicit FixedQueue(std::uint32_t least_capacity) : items_(std::bit_ceil(least_capacity)) {}

    std::uint32_t size() const { return size_; }
    bool empty() const { return size_ == 0; }
    bool full() const { return size_ == items_.size(); }

    T& operator[](std::uint32_t i) {
        assert(i < size_);
        return items_[(first_ + i) & (items_.size() - 1)];
    }
    T& front() { return (*this)[0]; }

    void push_back(const T& item) { insert(size_, item); }

    void pop_front() {
        assert(!empty());
        ++first_;
        --size_;
    }

    void insert(std::uint32_t position, const T& item) {
        assert(!full());
        for (std::uint32_t i = size_++; i > position; --i) (*this)[i] = (*this)[i - 1];
        (*this)[position] = item;
    }

    void erase(std::uint32_t position) {
        for (std::uint32_t i = position; i > 0; --i) (*this)[i] = (*this)[i - 1];
        pop_front();
    }

    // Keeps the items, even if there are more of them than `least_capacity`. This allocates.
    void reserve(std::uint32_t least_capacity) {
        FixedQueue other(std::max(least_capacity, size_));
        for (; !empty(); pop_front()) other.push_back(front());
        *this = std::move(other);
    }

    void clear() { size_ = 0; }

private:
    std::vector<T> items_;
    std::uint32_t first_ = 0;
    std::uint32_t size_ = 0;
};

}  // namespace uroce
