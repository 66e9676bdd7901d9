// How far a program's processes have got, as the provider notes it for `uroce doctor -- COMMAND`.
#pragma once

namespace uroce::abi::journal {

// Names a file that exists. Each process appends entries of a step and a subject, each ended by
// NUL.
inline constexpr const char* variable = "UROCE_JOURNAL";

enum class Step : char {
    loaded = 'l',     // the provider, into this program
    library = 'b',    // that a process had when it started or listed the devices
    listed = 'd',     // a device, or "" for the list itself
    asked_for = 'a',  // a link, whether or not it then opened
    opened = 'o',     // a link
};

}  // namespace uroce::abi::journal
