// What a kernel's host code calls: CUDA's collective operations, and the callbacks that GCC inserts
// for ThreadSanitizer and UndefinedBehaviorSanitizer, under the names that host_compiler.cc gives
// them. No sanitizer's own runtime is involved.

#include <cstdint>
#include <string>

#include "client/simulator/fault.h"
#include "client/simulator/host_abi.h"
#include "client/simulator/launch.h"

namespace stoker::client::simulator {
namespace {

// The descriptions that GCC passes, as libsanitizer's ubsan_value.h and ubsan_handlers.h lay out.
struct Location {
  const char* file;
  uint32_t line;
  uint32_t column;
};

struct Type {
  uint16_t kind;
  uint16_t info;  // For an integer: twice the logarithm of its width, plus 1 if it is signed.
  char name;      // The first character.
};

struct Operation {
  Location location;
  const Type* type;
  const Type* second_type;  // Of a shift's count or an array's index. Others end before this.
};

struct Dereference {
  Location location;
  const Type* type;
  uint8_t log_alignment;
};

std::string integer(const Type* type, uintptr_t bits) {
  const int width = 1 << (type->info >> 1);
  if (width > 64) return "a 128-bit value";
  const uint64_t top = uint64_t{bits} << (64 - width);
  if ((type->info & 1) == 0) return std::to_string(top >> (64 - width));
  return std::to_string(static_cast<int64_t>(top) >> (64 - width));
}

[[noreturn]] void undefined(const Location& location, const std::string& what) {
  fail(CUDA_ERROR_LAUNCH_FAILED, "undefined behaviour at line {}: {}", location.line, what);
}

[[noreturn]] void overflow(const Operation* site, uintptr_t left, char sign, uintptr_t right) {
  undefined(site->location, fmt::format("{} {} {} overflows {}", integer(site->type, left), sign,
                                        integer(site->type, right), &site->type->name));
}

[[noreturn]] void misaligned(const void* address, size_t alignment, std::string_view what) {
  fail(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned {} at {}: it needs a multiple of {}", what,
       Launch::running().describe(address), alignment);
}

}  // namespace

extern "C" {

void stoker_sim_barrier(int line) { Launch::running().scheduler().barrier(line); }

unsigned long long stoker_sim_shuffle(unsigned mask, unsigned long long value, int lane_xor,
                                      int line) {
  return Launch::running().scheduler().shuffle(mask, value, lane_xor, line);
}

void stoker_sim_atomic(const void* address, unsigned size) {
  if (uintptr_t(address) % size != 0) misaligned(address, size, noun(kAtomic));
  Launch::running().check(address, size, kAtomic);
}

void __wrap___tsan_init() {}

#define STOKER_ACCESS_HOOKS(size)                                                       \
  void __wrap___tsan_read##size(void* at) { Launch::running().check(at, size, kRead); } \
  void __wrap___tsan_write##size(void* at) { Launch::running().check(at, size, kWrite); }
STOKER_ACCESS_HOOKS(1)
STOKER_ACCESS_HOOKS(2)
STOKER_ACCESS_HOOKS(4)
STOKER_ACCESS_HOOKS(8)
STOKER_ACCESS_HOOKS(16)

void __wrap___tsan_read_range(void* at, size_t size) { Launch::running().check(at, size, kRead); }

void __wrap___tsan_write_range(void* at, size_t size) { Launch::running().check(at, size, kWrite); }

void __wrap___ubsan_handle_type_mismatch_v1_abort(const Dereference* site, const void* address) {
  misaligned(address, size_t{1} << site->log_alignment,
             fmt::format("access to {} (line {})", &site->type->name, site->location.line));
}

void __wrap___ubsan_handle_add_overflow_abort(const Operation* site, uintptr_t a, uintptr_t b) {
  overflow(site, a, '+', b);
}

void __wrap___ubsan_handle_sub_overflow_abort(const Operation* site, uintptr_t a, uintptr_t b) {
  overflow(site, a, '-', b);
}

void __wrap___ubsan_handle_mul_overflow_abort(const Operation* site, uintptr_t a, uintptr_t b) {
  overflow(site, a, '*', b);
}

void __wrap___ubsan_handle_negate_overflow_abort(const Operation* site, uintptr_t a) {
  overflow(site, 0, '-', a);
}

void __wrap___ubsan_handle_divrem_overflow_abort(const Operation* site, uintptr_t a, uintptr_t b) {
  if (b == 0) undefined(site->location, "division by zero");
  overflow(site, a, '/', b);
}

void __wrap___ubsan_handle_shift_out_of_bounds_abort(const Operation* site, uintptr_t,
                                                     uintptr_t count) {
  undefined(site->location,
            fmt::format("shift of {} by {}", &site->type->name, integer(site->second_type, count)));
}

void __wrap___ubsan_handle_out_of_bounds_abort(const Operation* site, uintptr_t index) {
  fail(CUDA_ERROR_ILLEGAL_ADDRESS, "out-of-bounds index {} into {} at line {}",
       integer(site->second_type, index), &site->type->name, site->location.line);
}

void __wrap___ubsan_handle_load_invalid_value_abort(const Operation* site, uintptr_t value) {
  undefined(site->location, fmt::format("{} is not a valid {}", value, &site->type->name));
}

void __wrap___ubsan_handle_missing_return(const Location* location) {
  undefined(*location, "the function ends without returning a value");
}

void __wrap___ubsan_handle_builtin_unreachable(const Location* location) {
  undefined(*location, "unreachable code was reached");
}

}  // extern "C"

}  // namespace stoker::client::simulator
