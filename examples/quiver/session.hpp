#pragma once

#include <memory>
#include <stdexcept>

#include <fmt/format.h>

#include <quiver/core/format.hpp>
#include <quiver/onnx.hpp>

#include "hardware.hpp"
#include "request.hpp"

namespace qv = quiver;
namespace rt = quiver::runtime;

template <class... Arguments>
[[noreturn]] void fail(fmt::format_string<const Arguments&...> pattern, const Arguments&... arguments) {
  throw std::runtime_error{fmt::format(pattern, arguments...)};
}

/// Compiles models and makes their instances, as the shared flags say. It must outlive them.
class session {
 public:
  const rt::registry operators = qv::onnx_operators();

  explicit session(const request& asked)
      : settings_(options_for(asked)),
        workers_(asked.threads > 1 ? std::make_unique<qv::pool>(asked.threads) : nullptr) {}

  [[nodiscard]] rt::model compile(const rt::graph& net) const { return qv::compile(net, operators, settings_).value(); }

  [[nodiscard]] rt::instance instantiate(const rt::model& model, auto&... observers) const {
    return workers_ ? model.instantiate(qv::dynamic_parallel{*workers_}, observers...)
                    : model.instantiate(qv::serial{}, observers...);
  }

 private:
  rt::options settings_;
  std::unique_ptr<qv::pool> workers_;
};
