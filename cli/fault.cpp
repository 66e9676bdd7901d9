#include "cli/commands.hpp"
#include "cli/link.hpp"

namespace uroce::cli {

int fault(const std::string& name, const abi::SetFaults& rates) {
    if (!Link::open(name).set_faults(rates)) throw unknown_link(name);
    return 0;
}

}  // namespace uroce::cli
