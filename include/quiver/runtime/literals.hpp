#pragma once

#include <cmath>
#include <vector>

#include <quiver/ops/elementwise.hpp>
#include <quiver/runtime/expansion.hpp>

namespace quiver::detail::inline QUIVER_ISA::rt {

/// Input `k`, a scalar that was written as a plain number, in the dtype of the value beside it. As in a static graph, a
/// fraction never becomes an integer, nor a number a bool: it keeps its type, and the operator refuses the mixture.
inline id adapted_number(expansion& e, int k, dtype wanted) {
  const dtype own = e.type(k).dtype;
  const node maker = e.b.producer(e[k]);
  if (own == wanted || own == dtype::boolean || wanted == dtype::boolean) return e[k];
  if (maker.op != opcode::constant)
    return is_floating(own) && !is_floating(wanted) ? e[k] : ops::cast(e.b, e[k], wanted);
  return visit_element(own, [&]<class From>(From) {
    const From number = from_bits<From>(e.b.g.attribute(maker, 0));
    return visit_element(wanted, [&]<class To>(To) {
      const To converted = kernels::convert<To>(number);
      if (is_floating(wanted) || (static_cast<From>(converted) == number && (converted > To{}) == (number > From{})))
        return e.b.scalar(converted);
      return is_floating(own) ? e[k] : e.b.refuse(message_text{} << "the number does not fit " << name_of(wanted));
    });
  });
}

}  // namespace quiver::detail::inline QUIVER_ISA::rt
