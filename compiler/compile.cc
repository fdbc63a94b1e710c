#include "compiler/compile.h"

#include <algorithm>
#include <ranges>

#include "artifact/error.h"
#include "artifact/program_codec.h"
#include "artifact/validate.h"
#include "compiler/codegen/generate.h"
#include "compiler/key_parts.h"
#include "compiler/keys.h"
#include "compiler/planning/setup_steps.h"

namespace stoker::compiler {
namespace {

using artifact::Architecture;
using artifact::CacheEntry;
using artifact::Kernel;
using artifact::Variant;

// A model's entry is its plan, its kernels' names a line each, the parts of its key, then each
// kernel's source, cubin and PTX. Stores keep a blob once, so the images cost nothing beside the
// kernels' own entries.
constexpr size_t kHeadBlobs = kKeyPartsBlob + 1;
constexpr size_t kBlobsPerKernel = 3;

CacheEntry encode_entry(const Variant& variant, const std::vector<Kernel>& kernels,
                        Architecture architecture, const Nvrtc& nvrtc, const KernelBuilds& builds) {
  CacheEntry entry{encode_program(variant.plan), "",
                   encode_key_parts(variant, architecture, tools_for(nvrtc, architecture))};
  for (const Kernel& kernel : kernels) {
    const KernelImages& images = builds.images(kernel.source, architecture);
    entry[1] += kernel.name + "\n";
    entry.insert(entry.end(), {kernel.source, images.cubin, images.ptx});
  }
  return entry;
}

artifact::CacheEntries kernel_entries(const CacheEntry& model, std::string_view nvrtc_fingerprint) {
  artifact::CacheEntries entries;
  for (size_t i = kHeadBlobs; i + kBlobsPerKernel <= model.size(); i += kBlobsPerKernel) {
    entries[kernel_key(model[i], nvrtc_fingerprint)] = entry_of({model[i + 1], model[i + 2]});
  }
  return entries;
}

// Sets the variant's plan and returns its kernels. An entry that makes no sense is a miss.
std::optional<std::vector<Kernel>> decode_entry(CacheEntry entry, Variant& variant,
                                                Architecture architecture, KernelBuilds& builds) {
  if (entry.size() < kHeadBlobs) return std::nullopt;
  const size_t count = std::ranges::count(entry[1], '\n');
  if (entry.size() != kHeadBlobs + count * kBlobsPerKernel) return std::nullopt;
  try {
    variant.plan = artifact::decode_program(entry[0]);
    validate(variant, count);
  } catch (const Error&) {
    return std::nullopt;
  }
  std::vector<Kernel> kernels;
  for (const auto name : std::views::split(entry[1], '\n') | std::views::take(count)) {
    const auto blobs = std::span(entry).subspan(kHeadBlobs + kernels.size() * kBlobsPerKernel);
    builds.provide(blobs[0], architecture, {std::move(blobs[1]), std::move(blobs[2])});
    kernels.push_back({.name = {name.begin(), name.end()}, .source = std::move(blobs[0])});
  }
  return kernels;
}

std::vector<Variant> collect_variants(std::vector<CapturedModel>& captures,
                                      const std::vector<HotShape>& hot_shapes) {
  std::vector<Variant> general;
  for (CapturedModel& capture : captures) {
    const artifact::Signature& own = general.emplace_back(std::move(capture.variant)).signature;
    const artifact::Signature& first = general.front().signature;
    if (own.weights != first.weights ||
        !std::ranges::equal(own.inputs, first.inputs, {}, &artifact::Input::name,
                            &artifact::Input::name)) {
      throw Error(
          "the archives are not of one model: their inputs or weights differ. Compile each "
          "into a bundle of its own.");
    }
  }
  for (auto later = general.begin(); later != general.end(); ++later) {
    if (std::ranges::count(general.begin(), later, later->signature, &Variant::signature) > 0) {
      throw Error(
          "two of the archives take the same inputs, so the second could never run. Compile "
          "each into a bundle of its own.");
    }
  }
  // The first variant to accept a call runs it, so the hot ones that fix most sizes come first.
  const std::set<HotShape> distinct(hot_shapes.begin(), hot_shapes.end());
  std::vector<HotShape> ordered(distinct.begin(), distinct.end());
  std::ranges::stable_sort(ordered, std::greater(), &HotShape::size);
  std::vector<Variant> variants;
  for (const HotShape& sizes : ordered)
    std::ranges::move(specialize(general, sizes), std::back_inserter(variants));
  std::ranges::move(general, std::back_inserter(variants));
  for (Variant& variant : variants) variant.graph_hash = graph_hash(variant);
  return variants;
}

void refuse_overlapping_state(const Variant& variant, const std::set<BufferId>& overlapping) {
  if (std::ranges::any_of(overlapping,
                          [&](BufferId id) { return variant.plan.buffers[id].mutated; })) {
    throw Error(
        "the model writes a buffer that shares memory with another. Register one tensor, "
        "and take views of it in forward().");
  }
}

// Gives the variants one table of kernels between them.
void link(artifact::Bundle& bundle, const std::vector<std::vector<Kernel>>& kernels,
          const KernelBuilds& builds) {
  KernelTable table;
  for (size_t index = 0; index < bundle.variants.size(); ++index) {
    std::vector<int> numbers;
    for (const Kernel& kernel : kernels[index]) numbers.push_back(table.add(kernel));
    for_each_step(bundle.variants[index].plan, [&](artifact::Step& step) {
      if (auto* launch = std::get_if<artifact::Launch>(&step)) {
        for (artifact::KernelChoice& choice : launch->choices)
          choice.kernel = numbers[choice.kernel];
      }
    });
  }
  bundle.kernels = table.kernels();
  for (const Architecture& architecture : bundle.architectures) {
    // Suffixed PTX is of no use to a later GPU.
    if (!architecture.suffix) bundle.ptx_architecture = architecture;
    for (Kernel& kernel : bundle.kernels) {
      const KernelImages& images = builds.images(kernel.source, architecture);
      kernel.cubins[architecture] = images.cubin;
      if (!architecture.suffix) kernel.ptx = images.ptx;
    }
  }
}

}  // namespace

Compilation compile(std::vector<CapturedModel> captures, const CompileOptions& options,
                    artifact::Cache& cache) {
  ensure(!captures.empty() && !options.architectures.empty(), "there is nothing to compile");
  Nvrtc nvrtc;
  Compilation result;
  artifact::Bundle& bundle = result.bundle;
  bundle = {.target = captures.front().target,
            .cuda_version = nvrtc.cuda_version(),
            .architectures = options.architectures,
            .variants = collect_variants(captures, options.hot_shapes)};
  std::map<artifact::Digest, Architecture> architecture_of;
  for (const Variant& variant : bundle.variants) {
    for (const Architecture& architecture : options.architectures) {
      result.model_keys.push_back(model_key(variant, nvrtc.fingerprint(architecture)));
      architecture_of.emplace(result.model_keys.back(), architecture);
    }
  }

  std::vector<Miss>& misses = result.misses;
  KernelBuilds builds(nvrtc);
  std::vector<std::vector<Kernel>> kernels;  // by variant
  artifact::CacheEntries hits =
      cache.get(result.model_keys, [&](const artifact::Digest& key, const CacheEntry& model) {
        return kernel_entries(model, nvrtc.fingerprint(architecture_of.at(key)));
      });
  auto key = result.model_keys.begin();
  for (Variant& variant : bundle.variants) {
    std::optional<std::vector<Kernel>> own;
    for (const Architecture& architecture : options.architectures) {
      own = decode_entry(std::move(hits[*key]), variant, architecture, builds);
      if (!own) misses.push_back({*key, kernels.size(), architecture});
      ++key;
    }
    if (!own || options.observer) {
      Planned planned = run_passes(variant, options.observer);
      variant.plan = std::move(planned.plan);
      own = std::move(planned.kernels);
    }
    kernels.push_back(std::move(*own));
  }
  for (size_t i = 0; i < captures.size(); ++i) {
    refuse_overlapping_state(std::span(bundle.variants).last(captures.size())[i],
                             captures[i].overlapping);
  }

  for (const Miss& miss : misses) {
    for (const Kernel& kernel : kernels[miss.variant])
      builds.want(kernel.source, miss.architecture);
  }
  result.compiled = builds.complete(cache, options.jobs, options.progress);
  result.kernels = builds.size();
  artifact::CacheEntries fresh;
  for (const auto& [missed, index, architecture] : misses) {
    fresh[missed] =
        encode_entry(bundle.variants[index], kernels[index], architecture, nvrtc, builds);
  }
  if (!fresh.empty()) cache.put(fresh);

  keep_state_out_of_setup(bundle.variants);
  link(bundle, kernels, builds);
  return result;
}

}  // namespace stoker::compiler
