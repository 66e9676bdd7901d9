#include "dpdk_app/roce/diagnosis.hpp"

#include <spdlog/spdlog.h>

namespace uroce {
namespace {

void check(const abi::SetFaults& faults) {
    for (const auto& [name, fraction] : {std::pair{"drop", faults.drop},
                                         {"mark", faults.mark},
                                         {"corrupt", faults.corrupt},
                                         {"delay", faults.delay},
                                         {"duplicate", faults.duplicate},
                                         {"reorder", faults.reorder}}) {
        if (fraction >= 0 && fraction <= 1) continue;
        throw Error(EINVAL, fmt::format("cannot {} {} of the frames; a fraction lies between 0 and "
                                        "1, as in 0.01 for 1%",
                                        name, fraction));
    }
    if (faults.delay_ns > abi::max_delay_ns) throw Error(EINVAL, "the delay is too long");
    for (const std::uint32_t number : {faults.qpn, faults.psn}) {
        if (number > abi::max_qpn_or_psn && number != abi::SetFaults::any)
            throw Error(EINVAL, "QP numbers and PSNs have 24 bits");
    }
}

void check(const abi::StartCapture& request, const RoceDataplane& dataplane) {
    if (request.snap_bytes == 0 || request.snap_bytes > abi::max_snap_bytes)
        throw Error(EINVAL, fmt::format("a snap length is from 1 to {}", abi::max_snap_bytes));
    const std::uint32_t most_mib = abi::max_capture_ring_mib / dataplane.core_count();
    if (request.ring_mib == 0 || request.ring_mib > most_mib) {
        throw Error(EINVAL,
                    fmt::format("a capture's buffer is from 1 to {} MiB for each core", most_mib));
    }
    if (dataplane.capture_count() == abi::max_captures) {
        throw Error(EBUSY, fmt::format("{} captures are running, which is the limit; end one first",
                                       abi::max_captures));
    }
}

}  // namespace

Diagnosis::~Diagnosis() {
    if (!taps_.empty())
        dataplane_.call(dataplane_.all(), [this] { dataplane_.remove_capture(taps_); });
}

abi::Nothing Diagnosis::answer(const abi::SetFaults& request, Exchange& /*exchange*/) {
    caller_.insist_on_owner("set faults");
    check(request);
    dataplane_.call(dataplane_.all(), [&] { dataplane_.set_faults(request); });
    spdlog::info("faults: drop {}, mark {}, corrupt {}, delay {}, duplicate {}, reorder {}",
                 request.drop, request.mark, request.corrupt, request.delay, request.duplicate,
                 request.reorder);
    return {};
}

abi::PresentFaults Diagnosis::answer(const abi::QueryFaults& /*request*/, Exchange& /*exchange*/) {
    const FaultPlan& plan = dataplane_.fault_plan();
    const std::uint64_t chosen = plan.chosen_frames.load();
    return {plan.faults, plan.faults.times != 0 ? std::min(chosen, plan.faults.times) : chosen};
}

abi::CaptureLayout Diagnosis::answer(const abi::StartCapture& request, Exchange& exchange) {
    caller_.insist_on_owner("capture its frames");
    if (!taps_.empty()) throw Error(EALREADY);
    check(request, dataplane_);
    const abi::CaptureLayout layout{.ring_count = dataplane_.core_count(),
                                    .ring_bytes = std::uint64_t{request.ring_mib} << 20};
    SharedMemory memory = SharedMemory::create("uroce-capture", layout.total_bytes(), false);
    // So that the page faults are this thread's, and not the dataplane's.
    std::memset(memory.mapping.data(), 0, layout.total_bytes());
    exchange.attach(std::move(memory.fd));
    rings_ = std::move(memory.mapping);

    taps_.reserve(layout.ring_count);
    for (unsigned core = 0; core < layout.ring_count; ++core)
        taps_.emplace_back(abi::CaptureRing(rings_.data(), layout, core), core, request.snap_bytes);
    dataplane_.call(dataplane_.all(), [this] { dataplane_.add_capture(taps_); });
    return layout;
}

}  // namespace uroce
