// The NIC's end of an open device's mailbox. See host_abi/mailbox.hpp.
#pragma once

#include <initializer_list>
#include <span>

#include "common/base/intrusive_list.hpp"
#include "common/base/time.hpp"
#include "host_abi/mailbox.hpp"
#include "verbs_core/memory/address_space.hpp"

namespace uroce {

using ByteRuns = std::initializer_list<std::span<const std::byte>>;

class Mailbox : public ListLink {
public:
    // Parcels keep their order only with the accesses of the core that posted them, so a link with
    // several cores posts none.
    Mailbox(abi::Mailbox& shared, AddressSpace& space, bool takes_parcels)
        : shared_(shared), space_(space), takes_parcels_(takes_parcels) {}

    abi::Mailbox& shared() const { return shared_; }

    // ---- Parcels

    bool would_take_parcel() {
        return takes_parcels_ && shared_.attended.load(std::memory_order_relaxed) != 0 &&
               (posted_ - known_unpacked_ != abi::Mailbox::capacity ||
                waiting() != abi::Mailbox::capacity);
    }
    // The runs hold at most abi::max_carried_bytes together.
    void post(std::uint64_t address, ByteRuns runs);
    // After posting: the NIC unpacks the parcels if the thread that they were left for has gone.
    void unpack_if_unattended();
    // Returns once the bytes of every parcel have landed.
    void unpack() {
        if (posted_ != known_unpacked_) unpack_waiting();
    }

    // ---- News, which any core may bring

    void note_news() {
        if (!has_news()) has_news_.store(true, std::memory_order_release);
    }
    bool has_news() const { return has_news_.load(std::memory_order_relaxed); }
    bool take_news() { return has_news() && has_news_.exchange(false); }

private:
    std::uint32_t waiting();
    void unpack_waiting();
    bool lock();

    abi::Mailbox& shared_;
    AddressSpace& space_;
    bool takes_parcels_;
    std::uint32_t posted_ = 0;
    std::uint32_t known_unpacked_ = 0;
    Time forgiven_at_{};  // for the waits on its lock
    std::atomic<bool> has_news_ = false;
};

}  // namespace uroce
