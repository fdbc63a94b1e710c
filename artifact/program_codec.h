#pragma once

#include <string>
#include <string_view>

#include "artifact/program.h"
#include "artifact/signature.h"

// Canonical JSON: equal values give equal text, so the text can be hashed.
// Decoders throw `Error` for malformed text; `validate` checks what the text refers to.
namespace stoker::artifact {

std::string encode_program(const Program& program);
Program decode_program(std::string_view text);

// Constants appear with their types alone: their bytes are stored and hashed apart.
std::string encode_signature(const Signature& signature);
Signature decode_signature(std::string_view text);

}  // namespace stoker::artifact
