#pragma once

#include <filesystem>
#include <optional>

#include "cli/libtorch/libtorch.h"

// An installed tree whose runtime fits a LibTorch: our own, or a copy in the user's cache.
namespace stoker::cli {

std::optional<std::filesystem::path> find_fitting_tree(const LibTorch& torch);

// Builds the copy if there is none, and says so on standard error.
std::filesystem::path fitting_tree(const LibTorch& torch);

// Makes our own tree fit, and returns it.
std::filesystem::path refit_own_tree(const LibTorch& torch);

}  // namespace stoker::cli
