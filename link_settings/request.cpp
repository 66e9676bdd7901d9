#include "link_settings/request.hpp"

#include "common/base/text.hpp"

namespace uroce {

void GivenValue::blame(const std::string& message) const {
    throw SettingError(Error(EINVAL, message), key, text);
}

void GivenValue::refuse(const std::string& predicate) const {
    blame("--" + key + ' ' + text + ' ' + predicate);
}

unsigned GivenValue::number(unsigned least, unsigned most, const std::string& what,
                            const std::string& unit) const {
    const auto value = whole_number(text);
    if (value && *value >= least && *value <= most) return static_cast<unsigned>(*value);
    refuse("is not " + what + "; give " + std::to_string(least) + " to " + std::to_string(most) +
           unit);
}

const GivenValue* LinkRequest::find(std::string_view key, std::string_view text) const {
    for (const GivenValue& value : values) {
        if (value.key == key && (text.empty() || value.text == text)) return &value;
    }
    return nullptr;
}

std::string LinkRequest::place_of(const std::exception& failure) const {
    const auto* error = dynamic_cast<const SettingError*>(&failure);
    const GivenValue* value = error != nullptr ? find(error->key, error->text) : nullptr;
    if (value == nullptr || value->origin.empty()) return {};
    return value->origin + ": key " + value->key + ": ";
}

}  // namespace uroce
