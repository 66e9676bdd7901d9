#pragma once

#include <string>
#include <vector>

namespace uroce {

class Client;
class Link;
namespace cm {
class Manager;
}

// The JSON behind `uroce stat` and `uroce link show`.
std::string report(Link& link, const cm::Manager& cm, const std::vector<Client*>& clients);

}  // namespace uroce
