#pragma once

#include <memory>
#include <string_view>

#include <quiver/backends/onednn/kernel_builder.hpp>

// The delegate's code, which the CMake target quiver::onednn compiles once.

namespace quiver::detail::inline QUIVER_ISA::dnn {

class onednn_delegate final : public runtime::delegate {
 public:
  explicit onednn_delegate(const onednn::options& settings) : settings_(settings) {}

  [[nodiscard]] std::string_view name() const override { return "onednn"; }
  [[nodiscard]] bool claims(const offered_node& node) const override { return dnn::claims(node, settings_); }
  [[nodiscard]] result<runtime::delegated_kernel> build(runtime::delegated_part& part) const override {
    return kernel_builder{part}.run();
  }

 private:
  onednn::options settings_;
};

}  // namespace quiver::detail::inline QUIVER_ISA::dnn

namespace quiver::inline QUIVER_ISA::onednn {

// NOLINTNEXTLINE(misc-definitions-in-headers): one unit has it, or else it is inline
QUIVER_ONCE std::shared_ptr<const runtime::delegate> delegate(const options& settings) {
  return std::make_shared<detail::dnn::onednn_delegate>(settings);
}

}  // namespace quiver::inline QUIVER_ISA::onednn
