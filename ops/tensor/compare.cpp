#include "torch_paddle/compare.h"

#include <ATen/Dispatch_v2.h>
#include <ATen/ops/full_like.h>
#include <ATen/ops/scalar_tensor.h>
#include <torch/library.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <compare>
#include <limits>
#include <string>
#include <type_traits>

#include "ops/core/checks.h"
#include "ops/core/cpu.h"
#include "ops/core/registration.h"
#include "ops/tensor/relate.h"

namespace torch_paddle {
namespace {

enum class Comparison : uint8_t {
  kLessThan,
  kLessEqual,
  kGreaterThan,
  kGreaterEqual,
  kEqual,
  kNotEqual,
};

constexpr const char* name_of(Comparison comparison) {
  constexpr std::array kNames{"less_than",     "less_equal", "greater_than",
                              "greater_equal", "equal",      "not_equal"};
  return kNames[static_cast<size_t>(comparison)];
}

// The comparison that gives the same result once x and y change places.
Comparison mirrored(Comparison comparison) {
  return comparison >= Comparison::kEqual
             ? comparison
             : static_cast<Comparison>(static_cast<unsigned>(comparison) ^ 2U);
}

at::Tensor compare_as(at::ScalarType type, Comparison comparison, const at::Tensor& x,
                      const at::Tensor& y) {
  using kernels::cpu::Relation;
  constexpr std::array kRelations{Relation::kLess,      Relation::kLessEqual, Relation::kLess,
                                  Relation::kLessEqual, Relation::kEqual,     Relation::kNotEqual};
  const Relation relation = kRelations[static_cast<size_t>(comparison)];
  // ATen compares no float8, but a float32 holds every one.
  type = at::isFloat8Type(type) ? at::kFloat : type;
  const at::Tensor a = x.scalar_type() == type ? x : x.to(type);
  const at::Tensor b = y.scalar_type() == type ? y : y.to(type);
  const bool is_greater =
      comparison == Comparison::kGreaterThan || comparison == Comparison::kGreaterEqual;
  return is_greater ? detail::relate(relation, b, a) : detail::relate(relation, a, b);
}

bool holds_integers(const at::Tensor& x) {
  return at::isIntegralType(x.scalar_type(), /*includeBool=*/true);
}

// It holds every int64, uint64 and double, which a long double does not on every platform.
struct Exact {
  double rounded;
  int rest = 0;  // what rounding took from an integer

  auto operator<=>(const Exact&) const = default;
};

Exact exact_value(const at::Scalar& number) {
  if (number.isFloatingPoint()) {
    return {number.toDouble()};
  }
  const auto whole =
      number.type() == at::kUInt64 ? __int128_t{number.toUInt64()} : __int128_t{number.toLong()};
  const auto rounded = static_cast<double>(whole);
  return {rounded, static_cast<int>(whole - static_cast<__int128_t>(rounded))};
}

// A value of a real dtype such that no other lies between it and `value`.
at::Scalar neighbour(at::ScalarType type, Exact value) {
  const auto in_type = [&]<class T>() -> at::Scalar {
    using Limits = std::numeric_limits<T>;
    if constexpr (Limits::is_integer) {
      const auto whole = static_cast<__int128_t>(std::clamp(value.rounded, -0x1p64, 0x1p64));
      return static_cast<T>(
          std::clamp<__int128_t>(whole + value.rest, Limits::lowest(), Limits::max()));
    } else {
      const auto largest = static_cast<double>(Limits::max());
      return static_cast<double>(static_cast<T>(std::clamp(value.rounded, -largest, largest)));
    }
  };
  return AT_DISPATCH_V2(type, "comparison", AT_WRAP([&] { return in_type.operator()<scalar_t>(); }),
                        AT_EXPAND(AT_ALL_TYPES), AT_EXPAND(AT_BAREBONES_UNSIGNED_TYPES),
                        AT_EXPAND(AT_FLOAT8_TYPES), at::kBool, at::kHalf, at::kBFloat16);
}

double largest_of(at::ScalarType type) {
  return neighbour(type, {std::numeric_limits<double>::infinity()}).toDouble();
}

at::Tensor number_tensor(const at::Scalar& number, at::ScalarType type) {
  return at::scalar_tensor(number, at::device(at::kCPU).dtype(type));
}

// The strict or the loose form of an ordering, so that comparing with a neighbour in place of a
// number that lies just above it, or just below, gives the same result.
Comparison adjust_strictness(Comparison ordering, bool number_is_above) {
  if (ordering <= Comparison::kLessEqual) {
    return number_is_above ? Comparison::kLessEqual : Comparison::kLessThan;
  }
  return number_is_above ? Comparison::kGreaterThan : Comparison::kGreaterEqual;
}

// A number is rounded to a floating-point dtype whose range holds it. Otherwise its value counts.
// Both are real.
at::Tensor compare_with_value(Comparison comparison, const at::Tensor& x, Exact value) {
  const at::ScalarType type = at::isFloat8Type(x.scalar_type()) ? at::kFloat : x.scalar_type();
  const auto constant = [&] {
    return at::full_like(x, comparison == Comparison::kNotEqual, at::kBool);
  };
  if (std::isnan(value.rounded)) {
    return constant();
  }
  const at::Scalar near = x.is_floating_point() && std::isinf(value.rounded)
                              ? value.rounded
                              : neighbour(x.scalar_type(), value);
  const bool is_rounded =
      x.is_floating_point() && std::abs(value.rounded) <= largest_of(x.scalar_type());
  if (!is_rounded && exact_value(near) != value) {
    if (comparison >= Comparison::kEqual) {
      return constant();
    }
    comparison = adjust_strictness(comparison, value > exact_value(near));
  }
  return compare_as(type, comparison, x, number_tensor(near, type));
}

// The same rule for a 0-D `y` whose value is not at hand, as in a graph or on another device.
at::Tensor compare_with_unknown(Comparison comparison, const at::Tensor& x, const at::Tensor& y) {
  if (x.is_floating_point()) {
    const bool is_wide = x.scalar_type() == at::kDouble || y.scalar_type() == at::kDouble;
    const at::Tensor exact = y.to(is_wide ? at::kDouble : at::kFloat);
    const at::Tensor rounded = exact.to(x.scalar_type()).to(exact.scalar_type());
    return compare_as(exact.scalar_type(), comparison, x,
                      rounded.where(exact.abs().le(largest_of(x.scalar_type())), exact));
  }
  if (holds_integers(y) && x.scalar_type() != at::kUInt64 && y.scalar_type() != at::kUInt64) {
    return compare_as(at::kLong, comparison, x, y);
  }
  // No dtype holds both. Where float64 cannot tell them apart, their low 32 bits can.
  at::Tensor difference = x.to(at::kDouble).sub(y.to(at::kDouble));
  if (x.itemsize() == 8 || holds_integers(y)) {
    const at::Tensor low = holds_integers(y) ? y : y.to(at::kDouble).fmod(0x1p32);
    const at::Tensor close = x.to(at::kLong).sub(low.to(at::kLong)).to(at::kInt);
    difference = difference.where(difference.ne(0), close.to(at::kDouble));
  }
  return compare_as(at::kDouble, comparison, difference, difference.new_zeros({}));
}

// Paddle's promotion, except that integers meet complex numbers in complex128.
at::ScalarType common_type(const char* op, const at::Tensor& x, const at::Tensor& y) {
  const at::ScalarType a = at::isFloat8Type(x.scalar_type()) ? at::kFloat : x.scalar_type();
  const at::ScalarType b = at::isFloat8Type(y.scalar_type()) ? at::kFloat : y.scalar_type();
  if (a == b) {
    return a;
  }
  if (x.is_complex() && y.is_complex() && (x.dim() == 0) != (y.dim() == 0)) {
    return x.dim() == 0 ? b : a;
  }
  if (holds_integers(x) || holds_integers(y)) {
    TORCH_CHECK_TYPE(x.is_complex() || y.is_complex(), op, ": x is ",
                     detail::dtype_name(x.scalar_type()), " and y is ",
                     detail::dtype_name(y.scalar_type()),
                     "; Paddle does not promote integer or bool tensors, so cast one of them");
    return at::kComplexDouble;
  }
  return c10::promoteTypes(a, b);
}

// Whether `y` stands for a number beside `x`. Of two 0-D tensors, one that holds integers is kept.
bool counts_as_number(const at::Tensor& x, const at::Tensor& y) {
  return y.dim() == 0 && (x.dim() > 0 || holds_integers(x)) && x.dtype() != y.dtype() &&
         !x.is_complex() && !y.is_complex();
}

at::Tensor compare_with_number(Comparison comparison, const at::Tensor& x, const at::Tensor& y) {
  return detail::is_plain_cpu(y) ? compare_with_value(comparison, x, exact_value(y.item()))
                                 : compare_with_unknown(comparison, x.detach(), y.detach());
}

at::Tensor compare(Comparison comparison, const at::Tensor& x, const at::Tensor& y) {
  if (counts_as_number(x, y)) {
    return compare_with_number(comparison, x, y);
  }
  if (counts_as_number(y, x)) {
    return compare_with_number(mirrored(comparison), y, x);
  }
  const at::ScalarType type = common_type(name_of(comparison), x, y);
  detail::check_broadcast(name_of(comparison), "x", x.sym_sizes(), "y", y.sym_sizes());
  return compare_as(type, comparison, x, y);
}

at::Tensor compare(Comparison comparison, const at::Tensor& x, const at::Scalar& y) {
  // In a product, a symbolic size stays symbolic, so another value needs no new graph.
  const auto as_tensor = [&] {
    return y.isSymbolic() ? x.new_ones({}, y.isSymFloat() ? at::kDouble : at::kLong).mul(y)
                          : number_tensor(y, at::kComplexDouble);
  };
  if (x.is_complex()) {
    return compare_as(x.scalar_type(), comparison, x, as_tensor());
  }
  if (y.isSymbolic()) {
    return compare_with_unknown(comparison, x.detach(), as_tensor());
  }
  if (!y.isComplex()) {
    return compare_with_value(comparison, x, exact_value(y));
  }
  // Complex numbers are ordered by their real parts first, so the imaginary one only breaks a tie.
  const c10::complex<double> number = y.toComplexDouble();
  if (number.imag() == 0) {
    return compare_with_value(comparison, x, {number.real()});
  }
  if (comparison >= Comparison::kEqual || std::isnan(number.imag())) {
    return compare_with_value(comparison, x, {std::numeric_limits<double>::quiet_NaN()});
  }
  return compare_with_value(adjust_strictness(comparison, number.imag() > 0), x, {number.real()});
}

template <Comparison comparison, class Y>
at::Tensor compare_composite(const at::Tensor& x, const Y& y) {
  const auto check_all = [&](auto check) {
    check(name_of(comparison), "x", x, std::nullopt);
    if constexpr (std::is_same_v<Y, at::Tensor>) {
      check(name_of(comparison), "y", y, std::nullopt);
    }
  };
  return detail::with_argument_errors(check_all, [&] { return compare(comparison, x, y); });
}

template <Comparison comparison, class Y>
at::Tensor call(const at::Tensor& x, const Y& y) {
  static const auto op = detail::find_operator<at::Tensor(const at::Tensor&, const Y&)>(
      c10::str("torch_paddle::", name_of(comparison)).c_str(),
      std::is_same_v<Y, at::Scalar> ? "Scalar" : "");
  return op.call(x, y);
}

// Composite, so that torch.compile can fuse them with their neighbours.
template <Comparison comparison>
void define(torch::Library& library) {
  const std::string name = name_of(comparison);
  detail::define_composite(library, name, "(Tensor x, Tensor y) -> Tensor",
                           compare_composite<comparison, at::Tensor>);
  detail::define_composite(library, name + ".Scalar", "(Tensor x, Scalar y) -> Tensor",
                           compare_composite<comparison, at::Scalar>);
}

}  // namespace

at::Tensor less_than(const at::Tensor& x, const at::Tensor& y) {
  return call<Comparison::kLessThan>(x, y);
}

at::Tensor less_than(const at::Tensor& x, const at::Scalar& y) {
  return call<Comparison::kLessThan>(x, y);
}

at::Tensor less_equal(const at::Tensor& x, const at::Tensor& y) {
  return call<Comparison::kLessEqual>(x, y);
}

at::Tensor less_equal(const at::Tensor& x, const at::Scalar& y) {
  return call<Comparison::kLessEqual>(x, y);
}

at::Tensor greater_than(const at::Tensor& x, const at::Tensor& y) {
  return call<Comparison::kGreaterThan>(x, y);
}

at::Tensor greater_than(const at::Tensor& x, const at::Scalar& y) {
  return call<Comparison::kGreaterThan>(x, y);
}

at::Tensor greater_equal(const at::Tensor& x, const at::Tensor& y) {
  return call<Comparison::kGreaterEqual>(x, y);
}

at::Tensor greater_equal(const at::Tensor& x, const at::Scalar& y) {
  return call<Comparison::kGreaterEqual>(x, y);
}

at::Tensor equal(const at::Tensor& x, const at::Tensor& y) {
  return call<Comparison::kEqual>(x, y);
}

at::Tensor equal(const at::Tensor& x, const at::Scalar& y) {
  return call<Comparison::kEqual>(x, y);
}

at::Tensor not_equal(const at::Tensor& x, const at::Tensor& y) {
  return call<Comparison::kNotEqual>(x, y);
}

at::Tensor not_equal(const at::Tensor& x, const at::Scalar& y) {
  return call<Comparison::kNotEqual>(x, y);
}

TORCH_LIBRARY_FRAGMENT(torch_paddle, m) {
  define<Comparison::kLessThan>(m);
  define<Comparison::kLessEqual>(m);
  define<Comparison::kGreaterThan>(m);
  define<Comparison::kGreaterEqual>(m);
  define<Comparison::kEqual>(m);
  define<Comparison::kNotEqual>(m);
}

}  // namespace torch_paddle
