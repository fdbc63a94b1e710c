#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "artifact/host/environment.h"

// Where Stoker is, and where it looks for what others have installed. No path is compiled in, so an
// installed tree may move.
namespace stoker::artifact {

// The program or shared library that holds this function, as it was named when it was loaded.
std::filesystem::path own_file();

// The top of the installed tree that holds `own_file()`.
std::filesystem::path own_prefix();

// Where the dynamic loader looks on our behalf: our run path, LD_LIBRARY_PATH and the system's.
std::vector<std::filesystem::path> loader_folders();

// `relative` among the Python packages that are installed under `prefix`.
std::optional<std::filesystem::path> find_in_packages(const std::filesystem::path& prefix,
                                                      const std::filesystem::path& relative);

// The same in the active virtual or conda environment.
std::optional<std::filesystem::path> find_in_environment(const std::filesystem::path& relative);

// The same wherever the `python3` on PATH looks. That takes a process, so try it last.
std::optional<std::filesystem::path> find_with_python(const std::filesystem::path& relative);

}  // namespace stoker::artifact
