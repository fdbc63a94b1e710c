#pragma once

#include <filesystem>
#include <vector>

#include "cli/runner/comparison.h"
#include "cli/runner/sampled_model.h"

namespace stoker::cli {

// For a call whose results differ from eager's. Runs it again, compares what each kernel stores
// with the graph's value for it, and writes the first that differs into `folder` as a bundle of its
// own. It needs an `InferenceScope`. What stops it is noted in the result, and not thrown.
Diagnosis diagnose(SampledModel& model, const std::vector<Value>& inputs,
                   const std::filesystem::path& folder);

}  // namespace stoker::cli
