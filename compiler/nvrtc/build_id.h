#pragma once

#include <filesystem>
#include <string>

namespace stoker::compiler {

// The GNU build ID of a program or library, in hexadecimal. It is read from the file's headers, in
// microseconds, where hashing NVRTC takes 670 ms. A file that has none is hashed.
std::string build_id(const std::filesystem::path& file);

// That of the program or library which holds the compiler.
std::string own_build_id();

}  // namespace stoker::compiler
