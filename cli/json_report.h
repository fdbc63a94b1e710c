#pragma once

#include <string>

#include "compiler/compile.h"

// What `--json` prints. docs/command-line.md lists the fields, which are part of the public
// surface.
namespace stoker::cli {

std::string json_report(const compiler::Compilation& compilation);
std::string json_report(const artifact::Bundle& bundle, const compiler::HotShape& shape,
                        bool with_source);

}  // namespace stoker::cli
