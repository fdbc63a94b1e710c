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

// Prints the errors, and returns whether the model matches eager. If not, it names the first kernel
// that differs, and writes that alone into the folder `reproducer`.
bool verify(const ModelOptions& model, const SampleOptions& options,
            const std::filesystem::path& reproducer);

// Prints the latency beside that of eager, and spends about `seconds` on each shape.
void bench(const ModelOptions& model, const SampleOptions& options, double seconds);

// Prints LibTorch's version and path, and last "with CUDA" or "without CUDA".
void describe_libtorch();

}  // namespace stoker::cli
