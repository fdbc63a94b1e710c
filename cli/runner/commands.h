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

// For the commands that make up what they are not given.
struct SampleOptions {
  ModelOptions model;
  std::vector<std::string> shapes;  // each like "batch=3,seq=7"
  uint64_t seed = 0;
  bool json = false;
};

struct RunArguments {
  ModelOptions model;
  std::vector<std::string> flags;  // each like "use_det=True"
  std::filesystem::path outputs;
};
void run(const RunArguments& arguments);

struct VerifyArguments {
  SampleOptions samples;
  std::filesystem::path reproducer;  // a folder; if empty, one is named after the bundle
};
// Prints the errors. If the model does not match eager, it names the first kernel that differs,
// writes that alone as the reproducer, and throws `Error`.
void verify(const VerifyArguments& arguments);

struct BenchArguments {
  SampleOptions samples;
  double seconds = 1;  // for each shape
};
// Prints the latency beside that of eager.
void bench(const BenchArguments& arguments);

// Prints LibTorch's version and path, and last "with CUDA" or "without CUDA".
void describe_libtorch();

}  // namespace stoker::cli
