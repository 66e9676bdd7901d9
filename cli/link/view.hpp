// The links that a program is to see, and the environment that shows them to it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/system/installation.hpp"
#include "cli/system/process.hpp"
#include "host_abi/verbs.hpp"

namespace uroce::cli {

struct ViewOptions {
    std::vector<std::string> links;
    std::optional<abi::TransportKind> transport;  // none: links of both
    bool lid = false;
    bool no_preload = false;
    Session session = Session::inherited;  // of a link that has to be started
};

// How long a link that would leave when unused is kept. "We" includes our descendants.
enum class Hold { while_we_live, until_deleted };

struct View {
    std::vector<std::string> links;
    Variables variables;
};

// Starts a loopback link if the view needs one.
View open_view(const ViewOptions& options, Hold hold);

// Whether links of this name are started on demand.
bool is_automatic_link(const std::string& name);

}  // namespace uroce::cli
