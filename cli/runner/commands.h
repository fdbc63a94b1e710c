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
  bool cuda_graphs = false;
};

struct SampleOptions {
  std::vector<std::string> shapes;  // each like "batch=3,seq=7"
  uint64_t seed = 0;
  bool json = false;
};

// Each of the `flags` is like "use_det=True".
void run(const ModelOptions& model, const std::vector<std::string>& flags,
         const std::filesystem::path& outputs);

// Prints the errors, and returns whether the model matches eager.
bool verify(const ModelOptions& model, const SampleOptions& options);

// Prints the latency beside that of eager, and spends about `seconds` on each shape.
void bench(const ModelOptions& model, const SampleOptions& options, double seconds);

}  // namespace stoker::cli
