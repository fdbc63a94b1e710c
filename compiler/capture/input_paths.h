#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "artifact/signature.h"

namespace stoker::compiler {

// Names the leaves of a call's (args, kwargs), in order: "x", "pair.0", "batch.mask".
std::vector<std::string> input_paths(std::string_view structure,
                                     const std::vector<std::string>& parameter_names,
                                     const nlohmann::json& namedtuple_fields);

// The size or integer that a guard means by "L['pair'][0].size()[1]" or "L['n']".
artifact::Expr resolve_guard_source(std::string_view source,
                                    const std::vector<artifact::Input>& inputs);

// "n" for a declared dimension such as "2*n + 1".
std::string symbol_in_dimension(std::string_view dimension);

}  // namespace stoker::compiler
