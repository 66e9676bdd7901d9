// What `uroce switch` is told, by flags and by a file.
#pragma once

#include "common/net/port_spec.hpp"
#include "common/os/errors.hpp"
#include "sim/switch/settings.hpp"

namespace uroce::switch_app {

// What a port of the switch is attached to.
struct Attachment {
    PortSpec device{.delivers_pauses = true, .promiscuous = true};
    bool patient = false;  // see PortStation
    std::string origin;    // "FILE:LINE: ", or empty for a flag
};

struct SwitchOptions {
    sim::SwitchSettings settings;  // it lists every port, with a name
    std::vector<Attachment> attachments;
    std::uint64_t seed = 0;
    Time duration = never;
    bool json = false;
    bool check = false;
    bool help = false;
};

extern const char* const usage_text;

// Throws an exception that says what is wrong.
SwitchOptions read_options(int argc, char** argv);

}  // namespace uroce::switch_app
