#pragma once

#include <fmt/format.h>

#include <string>

namespace stoker::compiler {

// Lines of C++, indented by the braces that are open.
class CodeWriter {
 public:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_.append(2 * depth_, ' ');
    text_ += fmt::format(format, std::forward<Args>(args)...) + "\n";
  }

  template <class... Args>
  void open(fmt::format_string<Args...> format, Args&&... args) {
    line("{} {{", fmt::format(format, std::forward<Args>(args)...));
    ++depth_;
  }

  void open() {
    line("{{");
    ++depth_;
  }

  void blank() { text_ += "\n"; }

  void close() {
    --depth_;
    line("}}");
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
  size_t depth_ = 1;
};

}  // namespace stoker::compiler
