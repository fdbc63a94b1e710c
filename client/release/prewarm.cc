#include "client/release/prewarm.h"

#include <algorithm>

#include "client/release/fetcher.h"
#include "client/release/local_weights.h"
#include "client/runtime/kernel_set.h"

namespace stoker::client {
namespace {

using artifact::ReleaseReference;

ReleaseParts parts_for(const artifact::Release& release, const std::vector<Gpu>& gpus) {
  for (const Gpu& gpu : gpus) {
    if (const std::optional<Unservable> reason = why_unservable(release, gpu)) {
      throw ReleaseError(reason->failure, reason->message);
    }
  }
  ReleaseParts parts;
  for (const auto& [name, model] : release.models) {
    std::set<artifact::Image>& images = parts[name].images;
    if (gpus.empty()) images = model.all_images();
    for (const Gpu& gpu : gpus) images.insert(image_for(model, gpu));
  }
  return parts;
}

// Loads kernels just as the runtime will. A GPU's context lasts from one model to the next.
class Prover {
 public:
  void prove(const std::string& model, const artifact::Bundle& bundle, const Gpu& gpu) {
    if (!gpu.ordinal) return;
    try {
      const Driver& driver = gpu.is_simulated ? Driver::simulator() : Driver::cuda();
      const Device& device = devices_.try_emplace(&gpu, driver, *gpu.ordinal).first->second;
      const KernelSet loaded(bundle, device, gpu.is_simulated);
    } catch (const Error& error) {
      throw ReleaseError(Failure::kKernelLoad, model + " on GPU " + std::to_string(*gpu.ordinal) +
                                                   " (" + gpu.name + "): " + error.what());
    }
  }

 private:
  std::map<const Gpu*, Device> devices_;
};

void fetch_and_prove(Fetcher& fetcher, const ReleaseParts& parts, const PrewarmOptions& options) {
  fetcher.prepare(parts, options.disk_limit);
  if (options.on_progress) options.on_progress(fetcher.transfer().progress());
  // Kernels first: a driver's refusal should not wait for gigabytes of weights.
  {
    Prover prover;
    for (const auto& [model, wanted] : parts) {
      const artifact::Bundle bundle = fetcher.bundle(model, wanted.images);
      for (const Gpu& gpu : options.gpus) prover.prove(model, bundle, gpu);
    }
  }
  for (const auto& [model, wanted] : parts) fetcher.weights(model);
}

}  // namespace

Prewarmed prewarm(const ReleaseReference& reference, const CacheSettings& settings,
                  const PrewarmOptions& options) try {
  Fetcher fetcher(reference, settings, options.on_progress);
  fetcher.open();
  const artifact::SignedRelease& release = fetcher.release();
  const ReleaseParts parts = parts_for(release.release, options.gpus);
  fetch_and_prove(fetcher, parts, options);
  fetcher.local().pin({options.holder, release.reference});
  if (!reference.tag.empty()) fetcher.local().set_tag(release.reference);

  const auto is_present = [](const Gpu& gpu) { return gpu.ordinal.has_value(); };
  Prewarmed result{
      .reference = release.reference,
      .is_verified = !options.gpus.empty() && std::ranges::all_of(options.gpus, is_present),
      .transferred = fetcher.transfer().progress()};
  for (const auto& [model, wanted] : parts) result.models.push_back(model);
  return result;
} catch (const std::filesystem::filesystem_error& error) {
  artifact::throw_file_error("use", error.path1(), error.code().value());
}

bool is_prewarmed(const ReleaseReference& reference, const CacheSettings& settings,
                  const std::vector<Gpu>& gpus) try {
  const artifact::LocalReleases local = local_releases(settings);
  const ReleaseReference full = qualified(reference, settings);
  const std::optional<artifact::SignedRelease> held = local.find(full);
  const auto can_open_weights = [&](const auto& model) {
    return has_links(local, model.second.weights);
  };
  return held && (full.tag.empty() || local.resolve(full) == held->digest()) &&
         find_lack(local, held->release, parts_for(held->release, gpus)).blobs.empty() &&
         std::ranges::all_of(held->release.models, can_open_weights);
} catch (const std::runtime_error&) {
  return false;
}

}  // namespace stoker::client
