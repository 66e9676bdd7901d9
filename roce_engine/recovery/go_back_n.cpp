#include "roce_engine/recovery/go_back_n.hpp"

#include <utility>

namespace uroce {
namespace {

constexpr std::uint8_t endless_rnr_retries = 7;

}  // namespace

// One loss makes many packets complain, and only the first complaint is news.
GoBackN::Remedy GoBackN::handle_nak(const EngineConfig& config, std::uint32_t path_mtu) {
    if (waits_for_receiver_ || std::exchange(loss_is_known_, true)) return Remedy::none;
    // Losses that come close together mean congestion, which only the whole timeout relieves.
    may_retry_early_ |= config.early_retry && window_.has_settled(config.window_at(path_mtu));
    return handle_loss(config.window_at(path_mtu));
}

GoBackN::Remedy GoBackN::handle_implied_nak(const EngineConfig& config, std::uint32_t path_mtu,
                                            bool has_packets_in_flight) {
    // A request that has yet to be sent again was passed by the loss that is already known.
    if (!waits_for_receiver_ && !has_packets_in_flight) loss_is_known_ = true;
    return handle_nak(config, path_mtu);
}

GoBackN::Remedy GoBackN::handle_rnr_nak(const abi::QpAttributes& attributes) {
    if (waits_for_receiver_) return Remedy::none;
    if (attributes.rnr_retry != endless_rnr_retries) {
        if (rnr_retries_left_ == 0) return Remedy::give_up;
        --rnr_retries_left_;
    }
    // The peer is there, so earlier losses must not add up over a long wait for its receives.
    retries_left_ = attributes.retry_count;
    loss_is_known_ = false;
    waits_for_receiver_ = true;
    return Remedy::go_back;
}

// A responder NAKs a gap only once, so losing the NAK or the packet that it names would cost a
// whole ACK timeout. An isolated loss therefore earns one early retry. A silent peer may just be
// slow, so that guess is not charged to the retry count.
GoBackN::Expiry GoBackN::handle_expiry() {
    if (std::exchange(waits_for_receiver_, false)) return Expiry::receiver_ready;
    return std::exchange(may_retry_early_, false) ? Expiry::early_retry : Expiry::ack_overdue;
}

GoBackN::Remedy GoBackN::handle_ack_timeout(std::uint32_t full_window) {
    loss_is_known_ = false;  // nothing is in flight, so the next complaint is news
    return handle_loss(full_window);
}

bool GoBackN::spend_retry() {
    if (retries_left_ == 0) return false;
    --retries_left_;
    return true;
}

GoBackN::Remedy GoBackN::handle_loss(std::uint32_t full_window) {
    if (!spend_retry()) return Remedy::give_up;
    window_.handle_loss(full_window);
    return Remedy::go_back;
}

}  // namespace uroce
