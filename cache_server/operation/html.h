#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

namespace stoker::cache_server {

// Markup. A string becomes one only by being escaped, so no name can reach the page any other way.
class Html {
 public:
  Html() = default;
  Html(std::string_view text) {  // NOLINT(google-explicit-constructor)
    for (const char c : text) {
      const bool is_special = std::string_view("<>&\"'").find(c) != std::string_view::npos;
      markup_ += is_special ? "&#" + std::to_string(c) + ";" : std::string(1, c);
    }
  }
  Html(const std::string& text) : Html(std::string_view(text)) {}  // NOLINT
  Html(const char* text) : Html(std::string_view(text)) {}         // NOLINT

  // `tag` is a literal, and may have attributes.
  static Html element(std::string_view tag, std::initializer_list<Html> children) {
    Html html;
    html.markup_.append("<").append(tag).append(">");
    for (const Html& child : children) html += child;
    html.markup_.append("</").append(tag.substr(0, tag.find(' '))).append(">");
    return html;
  }

  Html& operator+=(const Html& other) {
    markup_ += other.markup_;
    return *this;
  }
  const std::string& markup() const { return markup_; }

 private:
  std::string markup_;
};

inline constexpr auto element = Html::element;

inline Html each(std::string_view tag, std::span<const std::string> texts) {
  Html html;
  for (const std::string& text : texts) html += element(tag, {text});
  return html;
}

}  // namespace stoker::cache_server
