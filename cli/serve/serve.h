#pragma once

#include "cli/serve/settings.h"

namespace stoker::cli {

// `stoker serve`. Prints "listening on URL", and returns after SIGTERM or SIGINT. Call it before
// the process starts any other thread.
void serve(const ServeArguments& arguments);

}  // namespace stoker::cli
