#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace stoker::cli {

struct ModelOptions {
  std::filesystem::path bundle;
  std::filesystem::path weights;
  std::filesystem::path inputs;
  std::string device = "cuda";
  std::vector<std::filesystem::path> libraries;
};

struct VerifyOptions {
  std::vector<std::string> shapes;  // each like "batch=3,seq=7"
  uint64_t seed = 0;
  bool json = false;
};

void run(const ModelOptions& model, const std::filesystem::path& outputs);

// Prints the errors, and returns whether the model matches eager.
bool verify(const ModelOptions& model, const VerifyOptions& options);

}  // namespace stoker::cli
