// A static graph's stream, beside the peers' pipelines.

#include <quiver/stream.hpp>

#include "peer_pipeline.hpp"
#include "races.hpp"

namespace {

namespace qv = quiver;
using bench::stage, bench::word;

constexpr qv::graph net = [](qv::builder&, qv::value<word> x, qv::value<bool> first) {
  for (int k = 0; k < 4; ++k) {
    x = qv::apply(
        [own = stage{}](word token, bool again) mutable noexcept {
          return own.state = again ? 0 : own.state, own(token);
        },
        x, first);
  }
  return x;
};

}  // namespace

void race_pipeline(stadium& at) {
  qv::stream stream{qv::compile(net).value(), at.workers, 128};
  static_assert(decltype(stream)::stages == 4);
  bench::race_pipeline(at.report, at.taskflow, stream, {.name = "4-stage pipeline, per token", .target = 3}, 2000);
}
