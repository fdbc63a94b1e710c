#pragma once

#include <string>
#include <string_view>

namespace stoker::artifact {

// Says what a file that was given in the wrong place looks like, to follow the words "it is":
// "an ONNX model", "a safetensors file", "empty".
std::string describe_file_kind(std::string_view bytes);

}  // namespace stoker::artifact
