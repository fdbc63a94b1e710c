#include "compiler/capture/tracer/user_code.h"

#include <c10/util/Exception.h>

namespace stoker::compiler {

void run_user_code(const std::function<void()>& code) {
  const CallStack::Root root(__builtin_return_address(0));
  try {
    code();
  } catch (const Refusal& refusal) {
    throw refusal.with_line();
  } catch (const c10::Error& error) {
    const CallStack stack = CallStack::from_text(error.backtrace() ? error.backtrace()->get() : "");
    throw Error(stack.explain(error.what_without_backtrace()));
  } catch (const InternalError&) {
    throw;
  } catch (const std::logic_error& error) {
    throw Error(error.what());
  }
}

void throw_if_internal(const std::exception& error) {
  if (const auto* internal = dynamic_cast<const InternalError*>(&error)) throw *internal;
  if (dynamic_cast<const std::logic_error*>(&error)) throw InternalError(error.what());
}

}  // namespace stoker::compiler
