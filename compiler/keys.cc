#include "compiler/keys.h"

#include "artifact/program_codec.h"
#include "compiler/nvrtc/build_id.h"

namespace stoker::compiler {

using artifact::Digest;

// Fields are taken out of a copy, so that one which is added later counts by default.
Digest graph_hash(const artifact::Variant& variant) {
  artifact::Signature call = variant.signature;
  call.symbols.clear();
  call.guards.clear();
  for (artifact::Weight& weight : call.weights) weight.names.clear();
  std::string constants;
  for (const artifact::Constant& constant : call.constants)
    constants += Digest::of(constant.bytes).hex();
  return Digest::of_fields(
      {"graph", encode_signature(call), encode_program(variant.graph), constants});
}

Digest model_key(const artifact::Variant& variant, std::string_view nvrtc_fingerprint) {
  artifact::Signature guards{.symbols = variant.signature.symbols,
                             .guards = variant.signature.guards};
  for (artifact::Symbol& symbol : guards.symbols) symbol.name.clear();
  return Digest::of_fields({"model", variant.graph_hash.hex(), encode_signature(guards),
                            own_build_id(), nvrtc_fingerprint});
}

Digest kernel_key(std::string_view source, std::string_view nvrtc_fingerprint) {
  return Digest::of_fields({"kernel", source, nvrtc_fingerprint});
}

}  // namespace stoker::compiler
