// One connection's requests for faults and for a capture. The capture ends with the connection.
#pragma once

#include "common/os/shared_memory.hpp"
#include "dpdk_app/clients/exchange.hpp"
#include "dpdk_app/clients/quota.hpp"
#include "dpdk_app/roce/dataplane.hpp"

namespace uroce {

class Diagnosis {
public:
    Diagnosis(RoceDataplane& dataplane, const Caller& caller)
        : dataplane_(dataplane), caller_(caller) {}
    Diagnosis(const Diagnosis&) = delete;
    Diagnosis& operator=(const Diagnosis&) = delete;
    ~Diagnosis();

    // False if the request is none of these.
    bool serve(Exchange& exchange) {
        return exchange.dispatch<abi::SetFaults, abi::QueryFaults, abi::StartCapture>(*this);
    }

    abi::Nothing answer(const abi::SetFaults& request, Exchange& exchange);
    abi::PresentFaults answer(const abi::QueryFaults& request, Exchange& exchange);
    abi::CaptureLayout answer(const abi::StartCapture& request, Exchange& exchange);

private:
    RoceDataplane& dataplane_;
    const Caller& caller_;
    Mapping rings_;
    std::vector<CaptureTap> taps_;  // by core
};

}  // namespace uroce
