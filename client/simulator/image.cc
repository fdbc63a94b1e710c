#include "client/simulator/image.h"

#include <algorithm>
#include <cstdint>
#include <sstream>

#include "client/simulator/elf_file.h"
#include "client/simulator/fault.h"

namespace stoker::client::simulator {
namespace {

// NVIDIA does not document these records. The codes and layouts are those that `cuobjdump -elf`
// prints, and the tests check them against NVRTC's output for each of its targets.
constexpr uint8_t kSizedFormat = 0x04;
constexpr uint8_t kMaxThreads = 0x05;      // EIATTR_MAX_THREADS
constexpr uint8_t kArchSpecific = 0x09;    // In .nv.compat: the target has the suffix "a".
constexpr uint8_t kStackSize = 0x12;       // EIATTR_MIN_STACK_SIZE
constexpr uint8_t kParameterInfo = 0x17;   // EIATTR_KPARAM_INFO
constexpr uint8_t kRegisterCount = 0x2f;   // EIATTR_REGCOUNT
constexpr uint8_t kToolkitVersion = 0x37;  // EIATTR_CUDA_API_VERSION
constexpr uint8_t kAnnotations = 0x55;     // EIATTR_ANNOTATIONS: pairs of a kind and an offset.
constexpr uint32_t kSpillAnnotation = 1;
constexpr size_t kMaxParameterBytes = 4096;

struct Attribute {
  uint8_t code;
  std::string_view value;
};

// A record is a format, a code and 16 bits, which are its value or else its value's size.
std::vector<Attribute> attributes_of(std::string_view section) {
  std::vector<Attribute> attributes;
  while (!section.empty()) {
    const bool sized = read_at<uint8_t>(section, 0) == kSizedFormat;
    const size_t size = sized ? read_at<uint16_t>(section, 2) : 0;
    attributes.push_back({.code = read_at<uint8_t>(section, 1),
                          .value = sized ? slice(section, 4, size) : slice(section, 2, 2)});
    section.remove_prefix(4 + size);
  }
  return attributes;
}

void add_cubin_kernel(std::string_view name, std::string_view info, Image& image) {
  ImageKernel& kernel = image.kernels[std::string(name)];
  for (const auto& [code, value] : attributes_of(info)) {
    if (code == kParameterInfo) {
      const size_t index = read_at<uint16_t>(value, 4);
      kernel.parameters.resize(std::max(kernel.parameters.size(), index + 1));
      kernel.parameters[index] = {.offset = read_at<uint16_t>(value, 6),
                                  .size = read_at<uint32_t>(value, 8) >> 18};
    } else if (code == kMaxThreads) {
      kernel.max_threads = size_t{read_at<uint32_t>(value, 0)} * read_at<uint32_t>(value, 4) *
                           read_at<uint32_t>(value, 8);
    } else if (code == kToolkitVersion) {
      const int version = read_at<uint16_t>(value, 0);
      image.cuda_version = version / 10 * 1000 + version % 10 * 10;
    } else if (code == kAnnotations) {
      for (size_t at = 0; at < value.size(); at += 8) {
        if (read_at<uint32_t>(value, at) == kSpillAnnotation) ++kernel.spills;
      }
    }
  }
}

// The file's own records name a kernel by the number of its symbol.
void add_resources(const ElfFile& file, Image& image) {
  const std::vector<ElfFile::Symbol> symbols = file.symbols();
  for (const auto& [code, value] : attributes_of(file.section(".nv.info"))) {
    if (code != kRegisterCount && code != kStackSize) continue;
    const size_t symbol = read_at<uint32_t>(value, 0);
    const auto found = image.kernels.find(symbol < symbols.size() ? symbols[symbol].name : "");
    if (found == image.kernels.end()) continue;
    ImageKernel& kernel = found->second;
    (code == kRegisterCount ? kernel.registers : kernel.stack_bytes) = read_at<uint32_t>(value, 4);
  }
  for (auto& [name, kernel] : image.kernels) {
    const Elf64_Shdr* shared = file.find_section(".nv.shared." + name);
    if (shared != nullptr) kernel.shared_bytes = shared->sh_size;
  }
}

Image parse_cubin(std::string_view bytes) {
  const ElfFile file(bytes);
  if (file.header().e_machine != EM_CUDA) {
    fail(CUDA_ERROR_INVALID_IMAGE, "the image is an ELF file, but not a cubin");
  }
  Image image;
  // Version 8 of the ABI moved the architecture up by a byte.
  const int shift = file.header().e_ident[EI_ABIVERSION] >= 8 ? 8 : 0;
  image.architecture.number = static_cast<int>((file.header().e_flags >> shift) & 0xff);
  for (const auto& [code, value] : attributes_of(file.section(".nv.compat"))) {
    if (code == kArchSpecific && read_at<uint8_t>(value, 0) != 0) image.architecture.suffix = 'a';
  }
  for (const ElfFile::Symbol& symbol : file.symbols()) {
    if (symbol.type != STT_FUNC) continue;
    const std::string_view info = file.section(".nv.info." + std::string(symbol.name));
    if (!info.empty()) add_cubin_kernel(symbol.name, info, image);
  }
  add_resources(file, image);
  return image;
}

// Leaves the words of the directives, without comments and punctuation.
std::string ptx_words(std::string_view text) {
  std::string words;
  std::istringstream lines{std::string(text)};
  for (std::string line; std::getline(lines, line);) {
    for (const char c : line.substr(0, line.find("//"))) {
      if (c == ')') words += " )";
      words += c == '(' || c == ')' || c == ',' ? ' ' : c;
    }
    words += ' ';
  }
  return words;
}

// Reads ".param .u64 name" up to the closing parenthesis.
ImageKernel read_ptx_parameters(std::istream& words) {
  ImageKernel kernel;
  size_t end = 0;
  for (std::string word; words >> word && word != ")";) {
    if (word != ".param") continue;
    char dot = 0;
    char kind = 0;
    size_t bits = 0;
    if (!(words >> dot >> kind >> bits) || bits < 8) {
      fail(CUDA_ERROR_INVALID_PTX, "the simulator reads only scalar and pointer parameters in PTX");
    }
    const size_t size = bits / 8;
    const size_t offset = (end + size - 1) / size * size;
    kernel.parameters.push_back({.offset = offset, .size = size});
    end = offset + size;
  }
  return kernel;
}

Image parse_ptx(std::string_view text) {
  Image image{.is_ptx = true};
  std::istringstream words(ptx_words(text));
  std::string kernel;
  for (std::string word; words >> word;) {
    if (word == ".version") {
      uint16_t major = 0;
      char dot = 0;
      uint16_t minor = 0;
      words >> major >> dot >> minor;
      // PTX 9.0 came with CUDA 13.0. The numbers moved in step until PTX 8.6 came with 12.7.
      image.cuda_version = (major + 4) * 1000 + (minor + (major == 8 && minor >= 6 ? 1 : 0)) * 10;
    } else if (word == ".target" && words >> word) {
      image.architecture = artifact::parse_architecture(word);
    } else if (word == ".entry" && words >> kernel) {
      image.kernels[kernel] = read_ptx_parameters(words);
    } else if (word == ".maxntid") {
      words >> image.kernels[kernel].max_threads;
    }
  }
  if (image.cuda_version == 0 || image.architecture.number == 0) {
    fail(CUDA_ERROR_INVALID_IMAGE, "the image is neither a cubin nor PTX");
  }
  return image;
}

std::string version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

}  // namespace

Image Image::parse(std::string_view bytes) {
  Image image = bytes.starts_with(ELFMAG) ? parse_cubin(bytes) : parse_ptx(bytes);
  for (const auto& [name, kernel] : image.kernels) {
    if (kernel.parameters.empty()) continue;
    const size_t size = kernel.parameters.back().offset + kernel.parameters.back().size;
    if (size > kMaxParameterBytes) {
      fail(CUDA_ERROR_INVALID_IMAGE, "{} has {} bytes of parameters, and the limit is {}", name,
           size, kMaxParameterBytes);
    }
  }
  return image;
}

void Image::require_runs_on(artifact::Architecture device, int driver_version) const {
  if (!(is_ptx ? architecture.ptx_runs_on(device) : architecture.cubin_runs_on(device))) {
    fail(CUDA_ERROR_NO_BINARY_FOR_GPU, "{} for {} does not run on {}", is_ptx ? "PTX" : "a cubin",
         architecture.name(), device.name());
  }
  if (is_ptx && cuda_version > driver_version) {
    fail(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, "PTX from CUDA {} is too new for a CUDA {} driver",
         version_text(cuda_version), version_text(driver_version));
  }
  // A cubin runs on any driver of its own major version.
  if (cuda_version / 1000 > driver_version / 1000) {
    fail(CUDA_ERROR_INVALID_IMAGE, "a cubin from CUDA {} is too new for a CUDA {} driver",
         version_text(cuda_version), version_text(driver_version));
  }
}

std::string_view image_bytes(const void* image) {
  const auto* text = static_cast<const char*>(image);
  if (std::strncmp(text, ELFMAG, SELFMAG) != 0) return text;
  const auto header = read_at<Elf64_Ehdr>({text, sizeof(Elf64_Ehdr)}, 0);
  return {text, std::max(header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr),
                         header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr))};
}

}  // namespace stoker::client::simulator
