#include "ports/dpdk/ethdev_port.hpp"

#include <rte_ethdev.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/net/ethernet.hpp"

namespace uroce {

using namespace std::chrono_literals;
using wire::least_frame_bytes;

EthdevPort::EthdevPort(std::uint16_t device, std::uint16_t queue, rte_mempool& pool, Waking waking)
    : Port(burst_frames),
      device_(device),
      queue_(queue),
      pool_(pool),
      loops_back_(waking == Waking::own_frames_only) {
    if (waking == Waking::by_interrupt && rte_eth_dev_rx_intr_disable(device, queue) == 0) {
        interrupt_ = rte_eth_dev_rx_intr_ctl_q_get_fd(device, queue);
    }
    rte_eth_rxq_info ring{};
    if (rte_eth_rx_queue_info_get(device, queue, &ring) == 0) receive_ring_frames_ = ring.nb_desc;
}

std::span<const Frame> EthdevPort::receive() {
    if (!waiting_.empty()) send_waiting();
    if (received_count_ == 0) {
        received_count_ = rte_eth_rx_burst(device_, queue_, received_.data(), burst_frames);
    }
    for (std::uint16_t i = 0; i < received_count_; ++i) {
        received_frames_[i] = {rte_pktmbuf_mtod(received_[i], std::byte*), received_[i]->data_len};
    }
    has_backlog_ = received_count_ == burst_frames;
    return std::span(received_frames_).first(received_count_);
}

void EthdevPort::release_received() {
    rte_pktmbuf_free_bulk(received_.data(), std::exchange(received_count_, 0));
}

double EthdevPort::receive_fill() {
    if (receive_ring_frames_ == 0) return 0;
    return static_cast<double>(std::max(rte_eth_rx_queue_count(device_, queue_), 0)) /
           receive_ring_frames_;
}

std::span<Frame> EthdevPort::transmit_buffers() {
    if (!waiting_.empty()) return {};
    // On a thread with no cache, DPDK fails a request for no buffers.
    if (spare_missing_ != 0 && rte_pktmbuf_alloc_bulk(&pool_, spare_.data(), spare_missing_) != 0)
        return {};
    for (; spare_missing_ != 0; --spare_missing_) {
        const std::uint32_t i = spare_missing_ - 1;
        spare_frames_[i].data = rte_pktmbuf_mtod(spare_[i], std::byte*);
    }
    return spare_frames_;
}

void EthdevPort::transmit(std::size_t count) {
    std::size_t filled = 0;
    for (std::size_t i = 0; i < count; ++i) {
        std::byte* data = spare_frames_[i].data;
        std::uint32_t length = spare_frames_[i].length;
        if (length == 0) {
            rte_pktmbuf_free(spare_[i]);
            continue;
        }
        if (length < least_frame_bytes) {
            std::memset(data + length, 0, least_frame_bytes - length);
            length = least_frame_bytes;
        }
        spare_[i]->pkt_len = spare_[i]->data_len = static_cast<std::uint16_t>(length);
        outgoing_[filled++] = spare_[i];
    }
    spare_missing_ = static_cast<std::uint32_t>(count);
    waiting_ = std::span(outgoing_).first(filled);
    if (filled != 0) send_waiting();
}

// A port with no interrupt takes naps, which grow the longer it has been idle. A port with one
// takes longer naps, only in case the driver loses an interrupt.
Time EthdevPort::prepare_to_block(bool wants_room, Time idle_for) {
    if (wants_room || !waiting_.empty()) return Refusals::retry_interval;
    if (loops_back_) return never;
    if (interrupt_ < 0) return std::clamp<Time>(idle_for / 8, 20us, 4ms);

    // A frame that came before the interrupt was enabled has raised none.
    rte_eth_dev_rx_intr_enable(device_, queue_);
    return receive().empty() ? std::clamp<Time>(idle_for / 8, 1ms, 20ms) : Time{};
}

void EthdevPort::resume() {
    if (interrupt_ >= 0) rte_eth_dev_rx_intr_disable(device_, queue_);
}

void EthdevPort::send_waiting() {
    const auto count = static_cast<std::uint16_t>(waiting_.size());
    const std::uint16_t sent = rte_eth_tx_burst(device_, queue_, waiting_.data(), count);
    waiting_ = waiting_.subspan(sent);
    if (sent != 0) {
        refusals_.note_progress();
    } else if (refusals_.is_hopeless()) {
        rte_pktmbuf_free_bulk(waiting_.data(), count);
        refusals_.note_dropped(count);
        waiting_ = {};
    }
}

}  // namespace uroce
