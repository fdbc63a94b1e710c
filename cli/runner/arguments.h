#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <variant>
#include <vector>

// The flags of the commands that need LibTorch. `stoker` reads them too before it hands over, so
// that help and wrong usage need none.
namespace stoker::cli {

class Command;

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

struct VerifyArguments {
  SampleOptions samples;
  std::filesystem::path reproducer;  // a folder; if empty, one is named after the bundle
};

struct BenchArguments {
  SampleOptions samples;
  double seconds = 1;  // for each shape
};

struct RunnerActions {
  void (*run)(const RunArguments&);
  void (*verify)(const VerifyArguments&);
  void (*bench)(const BenchArguments&);
  void (*libtorch)(const std::monostate&);
};

void add_runner_commands(const Command& root, const RunnerActions& actions);

}  // namespace stoker::cli
