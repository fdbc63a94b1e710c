#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

// What the GPUs can hold. A kernel has one source for all of them, so that its key does not depend
// on which others a build names. Schedules therefore take the tightest limit and the widest GPU.
namespace stoker::compiler::limits {

struct Multiprocessor {
  int architecture;
  int most_in_a_gpu;
  int threads;
  int registers;
  int shared_kib;
};

constexpr std::array kMultiprocessors{
    Multiprocessor{75, 72, 1024, 65536, 64},     // Turing
    Multiprocessor{80, 108, 2048, 65536, 164},   // A100
    Multiprocessor{86, 84, 1536, 65536, 100},    // A10, RTX 30
    Multiprocessor{89, 142, 1536, 65536, 100},   // L40, RTX 40
    Multiprocessor{90, 132, 2048, 65536, 228},   // H100
    Multiprocessor{100, 148, 2048, 65536, 228},  // B200
    Multiprocessor{120, 188, 1536, 65536, 100},  // RTX 50, RTX PRO
};

// These are the same for every architecture.
constexpr int kWarpSize = 32;
constexpr int kSectorBytes = 32;  // the least that memory moves
constexpr int kVectorBytes = 16;  // the most that one instruction does
constexpr int kMaxRegistersPerThread = 255;
constexpr int kMaxStaticSharedBytes = 48 << 10;

// With fewer blocks, some multiprocessor has nothing to do.
constexpr int64_t kBlocksToFillAGpu =
    std::ranges::max(kMultiprocessors, {}, &Multiprocessor::most_in_a_gpu).most_in_a_gpu;

constexpr int registers_per_thread(int block_threads) {
  int most = kMaxRegistersPerThread;
  for (const Multiprocessor& unit : kMultiprocessors) {
    most = std::min(most, unit.registers / block_threads);
  }
  return most;
}

// As much as still lets a quarter of a multiprocessor's threads be resident.
constexpr int shared_bytes_per_block(int block_threads) {
  int most = kMaxStaticSharedBytes;
  for (const Multiprocessor& unit : kMultiprocessors) {
    most = std::min(most, (unit.shared_kib << 10) / std::max(unit.threads / 4 / block_threads, 1));
  }
  return most;
}

}  // namespace stoker::compiler::limits
