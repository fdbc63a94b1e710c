#pragma once

#include <stdexcept>
#include <string>

namespace stoker {

// Something that the user can mend. The message says what was wrong, where, and what to do.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A flag, setting or argument that makes no sense, whatever the files hold.
class UsageError : public Error {
 public:
  using Error::Error;
};

// A call outside the inputs that a model was built for.
class GuardError : public Error {
 public:
  using Error::Error;
};

// A broken invariant. Not an `Error`, so that no handler for bad input swallows it.
class InternalError : public std::logic_error {
 public:
  explicit InternalError(const std::string& what)
      : std::logic_error("internal error: " + what +
                         "\nThis is a fault in Stoker, not in your model. Please report it with "
                         "this message and the command that you ran.") {}
};

inline void ensure(bool invariant, const char* what) {
  if (!invariant) throw InternalError(what);
}

}  // namespace stoker
