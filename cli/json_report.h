#pragma once

#include <optional>
#include <string>

#include "cli/explain/miss.h"
#include "cli/named_sizes.h"
#include "compiler/compile.h"

// What `--json` prints. docs/command-line.md lists the fields, which are part of the public
// surface.
namespace stoker::cli {

std::string json_report(const compiler::Compilation& compilation,
                        const std::optional<MissExplanation>& explanation);
std::string json_report(const artifact::Bundle& bundle, const NamedSizes& shape, bool with_source);

}  // namespace stoker::cli
