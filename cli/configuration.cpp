#include "cli/configuration.hpp"

#include <toml++/toml.h>

#include <algorithm>
#include <numeric>

#include "cli/failure.hpp"
#include "cli/files.hpp"
#include "cli/table.hpp"

namespace uroce::cli {
namespace {

constexpr std::size_t max_file_bytes = 1 << 20;
constexpr std::size_t max_shown_key_length = 60;

// The one key that is not uroced's business.
constexpr LinkFlag foreground_key{.name = "foreground", .example = "true"};

std::size_t edit_distance(std::string_view typed, std::string_view known) {
    std::vector<std::size_t> row(known.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const unsigned char letter : typed) {
        std::size_t diagonal = row[0]++;
        for (std::size_t i = 1; i < row.size(); ++i) {
            const std::size_t replaced = diagonal + (std::tolower(letter) == known[i - 1] ? 0 : 1);
            diagonal = row[i];
            row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
        }
    }
    return row.back();
}

// By the share of letters that differ, or short keys would be near to everything.
const LinkFlag& nearest_key(std::string_view typed) {
    typed = typed.substr(0, max_shown_key_length);
    const auto distance = [&](const LinkFlag& key) {
        return 1000 * edit_distance(typed, key.name) / (typed.size() + std::strlen(key.name));
    };
    const LinkFlag* nearest = &foreground_key;
    for (const LinkFlag& key : link_flags) {
        if (distance(key) < distance(*nearest)) nearest = &key;
    }
    return *nearest;
}

std::string example_of(const LinkFlag& key) {
    return std::string("`") + key.name + " = " + key.example + '`';
}

std::string nearest_key_hint(std::string_view typed) {
    const LinkFlag& key = nearest_key(typed);
    return std::string("the nearest valid key is ") + key.name + ", as in " + example_of(key);
}

// The first word of a line, which is probably meant as a key.
std::string key_on_line(std::string_view text, std::size_t line) {
    for (; line > 1; --line) text.remove_prefix(std::min(text.size() - 1, text.find('\n')) + 1);
    const std::vector<std::string> words = split(text.substr(0, text.find('\n')), " \t\r=:");
    const bool is_word = !words.empty() && std::isalpha(static_cast<unsigned char>(words[0][0]));
    return is_word ? words[0] : "";
}

// TOML refuses a lone CR, and the no-break spaces of text that was copied from a web page.
std::string with_plain_spacing(std::string_view text) {
    constexpr std::string_view no_break_space = "\xc2\xa0";
    std::string plain;
    for (char open_quote = 0; !text.empty(); text.remove_prefix(1)) {
        char c = text.front();
        if (c == '\r' && !text.starts_with("\r\n")) c = '\n';
        if (c == '\n' || c == open_quote) {
            open_quote = 0;
        } else if (open_quote == 0 && (c == '"' || c == '\'')) {
            open_quote = c;
        } else if (open_quote == 0 && text.starts_with(no_break_space)) {
            text.remove_prefix(no_break_space.size() - 1);
            c = ' ';
        }
        plain += c;
    }
    return plain;
}

class File {
public:
    explicit File(std::string path) : path_(std::move(path)) {
        const toml::table table = parse(with_plain_spacing(read_file(path_, max_file_bytes)));
        std::vector<std::pair<const toml::key*, const toml::node*>> entries;
        for (const auto& [key, value] : table) entries.emplace_back(&key, &value);
        std::sort(entries.begin(), entries.end(), [](const auto& a, const auto& b) {
            return a.first->source().begin < b.first->source().begin;
        });
        for (const auto& [key, value] : entries) read_entry(*key, *value);
    }

    const LinkSettings& settings() const { return settings_; }

private:
    std::string origin(const toml::source_region& source) const {
        return path_ + ':' + std::to_string(source.begin.line);
    }

    [[noreturn]] void refuse(const toml::source_region& source, const std::string& mistake) const {
        throw Failure(origin(source) + ": " + printable(mistake));
    }

    toml::table parse(const std::string& text) const {
        if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
            throw Failure(path_ + ":1: the file is in UTF-16; save it as UTF-8");
        }
        if (trimmed(text).empty()) {
            throw Failure(path_ + " is empty; for a loopback link, leave out --config");
        }
        try {
            return toml::parse(text);
        } catch (const toml::parse_error& error) {
            const std::string key = key_on_line(text, error.source().begin.line);
            refuse(error.source(), "this is not TOML (" + std::string(error.description()) + ')' +
                                       (key.empty() ? "" : "; " + nearest_key_hint(key)));
        }
    }

    void read_entry(const toml::key& name, const toml::node& value) {
        const LinkFlag& key = nearest_key(name.str());
        const std::string shown(name.str().substr(0, max_shown_key_length));
        if (name.str() != key.name) {
            if (value.is_table() || value.is_array_of_tables()) {
                refuse(name.source(), "a file describes one link and has no sections; remove [" +
                                          shown + "], and put its keys at the top");
            }
            if (shown == "name") {
                refuse(name.source(), "the name is not a key; give it as `uroce link add NAME`");
            }
            refuse(name.source(), "unknown key " + shown + "; " + nearest_key_hint(shown));
        }
        if (&key != &foreground_key) return read_flag(key, value);
        if (!value.is_boolean()) refuse_value(key, value);
        settings_.foreground = value.value<bool>();
    }

    void read_flag(const LinkFlag& key, const toml::node& value) {
        if (key.chooses_port()) {
            if (port_ != nullptr) {
                refuse(value.source(), std::string("a link has one port; remove ") + port_->name +
                                           " or " + key.name);
            }
            port_ = &key;
        }
        const toml::array* list = value.as_array();
        if (list != nullptr && key.kind == ValueKind::texts) {
            for (const toml::node& item : *list) add(key, text_of(key, item), item);
        } else if (list != nullptr && key.kind == ValueKind::numbers) {
            std::vector<std::string> items;
            for (const toml::node& item : *list) items.push_back(text_of(key, item));
            if (!items.empty()) add(key, comma_separated(items), value);
        } else {
            add(key, text_of(key, value), value);
        }
    }

    std::string text_of(const LinkFlag& key, const toml::node& value) const {
        const bool numeric = key.kind == ValueKind::number || key.kind == ValueKind::numbers;
        if (numeric && value.is_integer()) return std::to_string(value.as_integer()->get());
        const std::string text = value.is_string() ? value.as_string()->get() : "";
        if (text.empty() || text != printable(text)) refuse_value(key, value);
        const bool relative = key.kind == ValueKind::path && !text.starts_with('/');
        return relative ? path_.substr(0, path_.rfind('/') + 1) + text : text;
    }

    [[noreturn]] void refuse_value(const LinkFlag& key, const toml::node& value) const {
        refuse(value.source(), std::string(key.name) + " cannot have this value; write it as in " +
                                   example_of(key));
    }

    void add(const LinkFlag& key, std::string text, const toml::node& value) {
        settings_.values.push_back({key.name, std::move(text), origin(value.source())});
    }

    std::string path_;
    LinkSettings settings_;
    const LinkFlag* port_ = nullptr;
};

// A flag overrides its own key, and a port overrides the keys of other kinds of port.
bool is_overridden(const LinkFlag& key, const LinkSettings& flags) {
    return flags.find(key.name) != nullptr ||
           std::any_of(link_flags.begin(), link_flags.end(), [&](const LinkFlag& other) {
               return other.chooses_port() && flags.find(other.name) != nullptr &&
                      *key.port != '\0' && std::string_view(key.port) != other.name;
           });
}

// Where `words` stand in `text` as a whole, and not as the start of a longer value.
std::size_t find_whole(const std::string& text, const std::string& words) {
    for (std::size_t at = text.find(words); at != std::string::npos;
         at = text.find(words, at + 1)) {
        if (std::isalnum(static_cast<unsigned char>(text[at + words.size()])) == 0) return at;
    }
    return std::string::npos;
}

std::string blame(const Setting& setting, const std::string& complaint) {
    if (setting.origin.empty()) return complaint;
    return setting.origin + ": key " + setting.flag + ": " + complaint;
}

}  // namespace

void apply_configuration(const std::string& path, LinkSettings& settings) {
    const File file(path);
    const LinkSettings flags = settings;
    for (const Setting& setting : file.settings().values) {
        if (!is_overridden(nearest_key(setting.flag), flags)) settings.values.push_back(setting);
    }
    if (!settings.foreground) settings.foreground = file.settings().foreground;
}

std::string with_origin(const std::string& complaint, const LinkSettings& settings) {
    // A complaint gives its cause before its remedy, which may name other flags and values.
    const std::string cause = complaint.substr(0, complaint.find(';'));
    for (const Setting& setting : settings.values) {
        if (find_whole(complaint, "in place of --" + setting.flag) != std::string::npos) {
            return blame(setting, complaint);
        }
    }
    using Clue = std::string (*)(const Setting&);
    for (const Clue clue : std::initializer_list<Clue>{
             [](const Setting& setting) { return "--" + setting.flag + ' ' + setting.value; },
             [](const Setting& setting) { return "--" + setting.flag; },
             [](const Setting& setting) { return ' ' + setting.value; },
             [](const Setting& setting) { return ' ' + setting.flag; }}) {
        const auto position = [&](const Setting& each) { return find_whole(cause, clue(each)); };
        const auto first = std::ranges::min_element(settings.values, {}, position);
        if (first == settings.values.end() || position(*first) == std::string::npos) continue;
        return blame(*first, complaint);
    }
    return complaint;
}

}  // namespace uroce::cli
