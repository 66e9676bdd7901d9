// Where the other parts of uroce are, and the variables that put the provider into a program.
#pragma once

#include <map>
#include <string>

namespace uroce::cli {

using Variables = std::map<std::string, std::string>;

std::string absolute_path(const std::string& path);

// Of a file that is named relative to the folder of the programs. Fails if it is missing.
std::string installed_path(const std::string& from_bin);

// The loader's variables, with the provider in front of what they hold now.
Variables loader_variables(bool preload);

// Takes any copy of the provider out of this process's loader variables, and ends its claim on
// the links of an enclosing `uroce run`.
void forget_provider();

}  // namespace uroce::cli
