#include "client/simulator/kernel_source.h"

#include <algorithm>
#include <cctype>

#include "client/simulator/fault.h"
#include "client/simulator/prelude.h"

namespace stoker::client::simulator {
namespace {

bool is_word_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

// Words and single punctuation marks, without comments.
std::vector<std::string_view> tokenize(std::string_view text) {
  std::vector<std::string_view> tokens;
  while (!text.empty()) {
    size_t length = 1;
    if (text.starts_with("//")) {
      length = text.find('\n');
    } else if (text.starts_with("/*")) {
      length = std::min(text.find("*/", 2), text.size()) + 2;
    } else if (std::isspace(static_cast<unsigned char>(text[0])) == 0) {
      length =
          std::max<size_t>(1, std::ranges::find_if_not(text, is_word_character) - text.begin());
      tokens.push_back(text.substr(0, length));
    }
    text.remove_prefix(std::min(length, text.size()));
  }
  return tokens;
}

}  // namespace

KernelDeclaration KernelDeclaration::find(std::string_view cuda_source) {
  const std::vector<std::string_view> tokens = tokenize(cuda_source);
  if (const auto count = std::ranges::count(tokens, "__global__"); count != 1) {
    fail(CUDA_ERROR_INVALID_SOURCE, "a source must define one __global__ function, not {}", count);
  }
  // The parameter list is the last group in parentheses before the body.
  KernelDeclaration declaration;
  int depth = 0;
  auto token = std::ranges::find(tokens, "__global__");
  for (std::string_view previous; token != tokens.end() && *token != "{"; previous = *token++) {
    if (*token == "(" && depth == 0) declaration = {.name = std::string(previous)};
    if ((*token == "," || *token == ")") && depth == 1 && previous != "(") {
      declaration.parameters.emplace_back(previous);
    }
    if (*token == "(" || *token == "<") ++depth;
    if (*token == ")" || *token == ">") --depth;
  }
  return declaration;
}

std::string host_source(std::string_view cuda_source) {
  return fmt::format("{}\n{}\n#line 1 \"kernel.cu\"\n{}\nSTOKER_SIM_EXPORT({})\n", kHostAbi,
                     kCudaOnHost, cuda_source, KernelDeclaration::find(cuda_source).name);
}

}  // namespace stoker::client::simulator
