#pragma once

#include "cli/command.h"

// docs/releases.md is their manual.
namespace stoker::cli {

void add_push_command(const Command& root);
void add_prewarm_command(const Command& root);
// `stoker release list`, `tag`, `delete`, `export` and `import`.
void add_release_commands(const Command& root);

}  // namespace stoker::cli
