#pragma once

#include <string_view>

#include "artifact/bundle.h"

// docs/guards-and-keys.md says what each key covers, and why.
namespace stoker::compiler {

artifact::Digest graph_hash(const artifact::Variant& variant);

// `nvrtc_fingerprint` names the architecture too. The variant has its graph hash.
artifact::Digest model_key(const artifact::Variant& variant, std::string_view nvrtc_fingerprint);
artifact::Digest kernel_key(std::string_view source, std::string_view nvrtc_fingerprint);

}  // namespace stoker::compiler
