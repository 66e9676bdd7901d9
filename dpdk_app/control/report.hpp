#pragma once

#include <string>
#include <vector>

namespace uroce {

class Client;
class Link;

// The JSON behind `uroce stat` and `uroce link show`.
std::string report(Link& link, const std::vector<Client*>& clients);

}  // namespace uroce
