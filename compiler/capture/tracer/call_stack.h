#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stoker::compiler {

// Where the user's code stood. Taking one only unwinds the stack. The first question about a line
// reads the debug information of the whole process.
class CallStack {
 public:
  // While it lives, this thread's stacks end below the frame that has this return address.
  class Root {
   public:
    explicit Root(const void* return_address);
    Root(const Root&) = delete;
    Root& operator=(const Root&) = delete;
    ~Root();

   private:
    const void* outer_;
  };

  CallStack() = default;
  static CallStack here();
  // From the backtrace of a `c10::Error`, which gives its addresses only as text.
  static CallStack from_text(std::string_view backtrace);

  // "file:line" of the innermost call that is not in LibTorch, the standard library or Stoker.
  // Empty if there is no debug information.
  std::string user_line() const;
  // The message with that line before it, or else with how to get one after it.
  std::string explain(const std::string& message) const;

 private:
  explicit CallStack(std::vector<void*> addresses);

  std::vector<void*> addresses_;  // return addresses, the innermost first
};

}  // namespace stoker::compiler
