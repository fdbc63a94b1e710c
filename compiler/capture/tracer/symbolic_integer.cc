#include "compiler/capture/tracer/symbolic_integer.h"

#include "compiler/capture/tracer/user_code.h"

namespace stoker::compiler {
namespace {

using artifact::Expr;
using c10::SymNode;

class Node final : public c10::SymNodeImpl {
 public:
  Node(Expr value, bool is_condition, std::shared_ptr<SizeLedger> ledger)
      : value_(std::move(value)), is_condition_(is_condition), ledger_(std::move(ledger)) {}

  const Expr& value() const { return value_; }
  const SizeLedger* ledger() const { return ledger_.get(); }

  bool is_int() override { return !is_condition_; }
  bool is_bool() override { return is_condition_; }
  bool is_float() override { return false; }
  bool has_hint() override { return true; }
  std::string str() override { return std::to_string(leak("printing a sym_size()")); }
  SymNode clone() override { return make(value_, is_condition_); }
  SymNode wrap_int(int64_t number) override { return integer(number); }
  SymNode wrap_bool(bool truth) override { return condition(truth ? 1 : 0); }

  SymNode add(const SymNode& other) override { return integer(value_ + of(other)); }
  SymNode sub(const SymNode& other) override { return integer(value_ - of(other)); }
  SymNode mul(const SymNode& other) override { return integer(value_ * of(other)); }
  SymNode neg() override { return integer(-value_); }
  SymNode floordiv(const SymNode& other) override { return integer(quotient(of(other))); }
  SymNode mod(const SymNode& other) override {
    const Expr divisor = magnitude(of(other));
    return integer(artifact::mod(magnitude(value_), divisor) * sign(value_));
  }
  SymNode sym_min(const SymNode& other) override { return integer(min(value_, of(other))); }
  SymNode sym_max(const SymNode& other) override { return integer(max(value_, of(other))); }

  SymNode eq(const SymNode& other) override { return condition(equal(value_, of(other))); }
  SymNode ne(const SymNode& other) override { return eq(other)->sym_not(); }
  SymNode lt(const SymNode& other) override { return condition(less(value_, of(other))); }
  SymNode le(const SymNode& other) override { return condition(less_equal(value_, of(other))); }
  SymNode gt(const SymNode& other) override { return condition(less(of(other), value_)); }
  SymNode ge(const SymNode& other) override { return condition(less_equal(of(other), value_)); }
  SymNode sym_and(const SymNode& other) override { return condition(both(value_, of(other))); }
  SymNode sym_or(const SymNode& other) override { return condition(either(value_, of(other))); }
  SymNode sym_not() override { return condition(negation(value_)); }

  bool guard_bool(const char*, int64_t) override { return bool_(); }
  bool bool_() override { return ledger_->decide(value_); }
  int64_t guard_int(const char*, int64_t) override { return int_(); }
  int64_t int_() override { return leak("guard_int() on a sym_size()"); }
  SymNode sym_float() override {
    throw Refusal(
        "a sym_size() is used as a float.\nPass it to the operator as it is, as in "
        "x / x.sym_size(0), or use size().");
  }

 private:
  Expr of(const SymNode& other) const { return expression_of(*other, *ledger_); }
  SymNode make(Expr value, bool is_condition) const {
    return c10::make_intrusive<Node>(std::move(value), is_condition, ledger_);
  }
  SymNode integer(Expr value) const { return make(std::move(value), false); }
  SymNode condition(Expr value) const { return make(std::move(value), true); }
  int64_t leak(const std::string& call) const {
    return ledger_->leak(value_, call + " makes a plain integer of a size");
  }

  // C++ rounds towards zero, and an `Expr` down.
  int sign(const Expr& number) const { return ledger_->decide(less(number, 0)) ? -1 : 1; }
  Expr magnitude(const Expr& number) const { return number * sign(number); }
  Expr quotient(const Expr& divisor) const {
    return floor_div(magnitude(value_), magnitude(divisor)) * sign(value_) * sign(divisor);
  }

  Expr value_;
  bool is_condition_;
  std::shared_ptr<SizeLedger> ledger_;
};

}  // namespace

c10::SymInt symbolic_integer(const Expr& value, std::shared_ptr<SizeLedger> ledger) {
  if (value.as_constant()) return value.constant_term();
  return c10::SymInt(SymNode(c10::make_intrusive<Node>(value, false, std::move(ledger))));
}

Expr expression_of(const c10::SymNodeImpl& node, const SizeLedger& ledger) {
  // c10 keeps very negative integers in nodes of its own.
  if (const auto number = const_cast<c10::SymNodeImpl&>(node).constant_int()) return *number;
  const auto* ours = dynamic_cast<const Node*>(&node);
  if (!ours || ours->ledger() != &ledger) {
    throw Refusal("it uses a sym_size() from another call. Keep none between calls.");
  }
  return ours->value();
}

}  // namespace stoker::compiler
