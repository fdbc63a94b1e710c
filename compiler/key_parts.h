#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "artifact/bundle.h"
#include "compiler/nvrtc/nvrtc.h"

// What went into a model key. Its entry keeps this, so that a later build can say why it missed.
namespace stoker::compiler {

// Which of the blobs of a model's entry holds it.
inline constexpr size_t kKeyPartsBlob = 2;

struct Tools {
  std::string stoker;  // a build ID
  int cuda_version = 0;
  std::string nvrtc;          // build IDs
  std::string nvrtc_options;  // but for the architecture
};

Tools tools_for(const Nvrtc& nvrtc, artifact::Architecture architecture);

struct KeyParts {
  artifact::Variant variant;  // with no plan and no origins
  artifact::Architecture architecture;
  Tools tools;
};

// Equal keys give equal text. It has no names, lines or constants: those that the key covers stand
// as digests.
std::string encode_key_parts(const artifact::Variant& variant, artifact::Architecture architecture,
                             const Tools& tools);

// A digest becomes what it stands for if `known` has that, and otherwise empty. Throws `Error` for
// malformed text, but does not check what the graph refers to.
KeyParts decode_key_parts(std::string_view text, const artifact::Signature& known);

}  // namespace stoker::compiler
