#include "compiler/key_parts.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <functional>
#include <map>
#include <vector>

#include "artifact/error.h"
#include "artifact/program_codec.h"
#include "compiler/nvrtc/build_id.h"

namespace stoker::compiler {
namespace {

using artifact::Digest;
using artifact::Signature;

constexpr std::string_view kFirstLine = "stoker key parts 1";

// Visits what the key covers, and a shared entry must not show.
void for_each_private_text(Signature& signature, const std::function<void(std::string&)>& visit) {
  for (artifact::Input& input : signature.inputs) visit(input.name);
  for (std::string& name : signature.parameter_names) visit(name);
  for (artifact::Constant& constant : signature.constants) visit(constant.bytes);
  visit(signature.input_structure);
  visit(signature.output_structure);
}

std::string_view take_until(char separator, std::string_view& text) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

}  // namespace

Tools tools_for(const Nvrtc& nvrtc, artifact::Architecture architecture) {
  const std::string fingerprint = nvrtc.fingerprint(architecture);
  std::vector<std::string_view> identities;
  std::vector<std::string_view> options;
  for (std::string_view rest = fingerprint; !rest.empty();) {
    const std::string_view word = take_until(' ', rest);
    if (word.ends_with("=" + architecture.name())) continue;
    (word.starts_with('-') ? options : identities).push_back(word);
  }
  return {.stoker = own_build_id(),
          .cuda_version = nvrtc.cuda_version(),
          .nvrtc = fmt::to_string(fmt::join(identities, " ")),
          .nvrtc_options = fmt::to_string(fmt::join(options, " "))};
}

std::string encode_key_parts(const artifact::Variant& variant, artifact::Architecture architecture,
                             const Tools& tools) {
  Signature signature = variant.signature;
  for (artifact::Symbol& symbol : signature.symbols) symbol.name.clear();
  for (artifact::Weight& weight : signature.weights) weight.names.clear();
  std::vector<std::string> digests;
  for_each_private_text(signature, [&](std::string& text) {
    digests.push_back(Digest::of(text).hex());
    text.clear();
  });
  return fmt::format("{}\n{}\n{}\n{}\n{}\n{}\n{}\n{}\n{}\n{}\n", kFirstLine, architecture.name(),
                     tools.stoker, tools.cuda_version, tools.nvrtc, tools.nvrtc_options,
                     variant.graph_hash.hex(), encode_signature(signature), fmt::join(digests, " "),
                     encode_program(variant.graph));
}

KeyParts decode_key_parts(std::string_view text, const Signature& known) {
  const auto line = [&] { return take_until('\n', text); };
  if (line() != kFirstLine) throw Error("the parts of a key have an unknown format");
  KeyParts parts{.architecture = artifact::parse_architecture(line())};
  parts.tools.stoker = line();
  const std::string_view version = line();
  std::from_chars(version.data(), version.data() + version.size(), parts.tools.cuda_version);
  parts.tools.nvrtc = line();
  parts.tools.nvrtc_options = line();
  parts.variant.graph_hash = Digest::from_hex(line()).value_or(Digest());
  parts.variant.signature = artifact::decode_signature(line());
  std::string_view digests = line();
  parts.variant.graph = artifact::decode_program(line());

  std::map<std::string, std::string> texts;
  Signature copy = known;
  for_each_private_text(copy, [&](std::string& own) { texts[Digest::of(own).hex()] = own; });
  for_each_private_text(parts.variant.signature, [&](std::string& hidden) {
    hidden = texts[std::string(take_until(' ', digests))];
  });
  return parts;
}

}  // namespace stoker::compiler
