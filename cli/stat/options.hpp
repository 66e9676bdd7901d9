#pragma once

#include <optional>
#include <string>

#include "host_abi/qp_list.hpp"

namespace uroce::cli {

struct StatOptions {
    bool wants_one_qp() const { return filter.number != abi::ListQps::any; }
    bool wants_qps() const { return qps || wants_one_qp() || filter.pid != abi::ListQps::any; }

    std::optional<std::string> name;  // none: every link
    bool priorities = false;
    bool qps = false;
    abi::ListQps filter;
    bool omit_clients = false;
    bool json = false;
    bool prometheus = false;
    bool watch = false;
    double interval_seconds = 1;
    unsigned count = 0;  // 0: until interrupted
};

}  // namespace uroce::cli
