// Shows the Python tests what the compiler knows of operators, as rows with tabs between fields.
//
// Each line of standard input is an operator, the number of its results and its arguments' names:
// "aten.add_.Tensor 1 self other".
#include <fmt/format.h>

#include <iostream>
#include <sstream>
#include <string>

#include "compiler/capture/operator_effects.h"
#include "compiler/lowering/rule.h"

namespace stoker::compiler {
namespace {

void print_names() {
  for (const Family& family : rule_families()) {
    for (const Rule& rule : family.rules()) {
      for (const std::string_view name : rule.names)
        fmt::print("rule\t{}\t{}\n", name, family.title);
    }
  }
  for (const std::string_view name : library_operators()) fmt::print("library\t{}\t\n", name);
}

void print_effects(const std::string& line) {
  std::istringstream words(line);
  artifact::Call call;
  size_t result_count = 0;
  words >> call.op >> result_count;
  call.results.resize(result_count);
  for (std::string name; words >> name;) {
    call.arguments.push_back({name, {artifact::Condition{1}}});  // as a flag, each is set
  }
  mark_written_arguments(call, {});
  for (const artifact::NamedArgument& argument : call.arguments) {
    if (argument.written) fmt::print("writes\t{}\t{}\n", call.op, argument.name);
  }
  const std::string_view name = aten_name(call.op);
  if (may_return_alias(name)) fmt::print("aliases\t{}\t\n", call.op);
  if (const std::string plain = out_of_place_name(name); !plain.empty()) {
    fmt::print("in place\t{}\t{}\n", call.op, plain);
  }
}

}  // namespace
}  // namespace stoker::compiler

int main() {
  stoker::compiler::print_names();
  for (std::string line; std::getline(std::cin, line);) stoker::compiler::print_effects(line);
}
