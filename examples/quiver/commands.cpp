// flags: -O1

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <quiver/npy.hpp>
#include <quiver/onnx.hpp>
#include <quiver/runtime_print.hpp>

#include "fallbacks.hpp"
#include "inputs.hpp"
#include "request.hpp"
#include "session.hpp"
#include "terminal.hpp"
#include "test_case.hpp"
#include "timing.hpp"

namespace {

void save(const rt::datum& tensor, const std::filesystem::path& path) {
  qv::any_tensor copy;
  copy.assign(tensor.view());
  qv::save_npy(path, copy).value();
}

void list_ports(const char* title, const std::vector<rt::port>& ports) {
  fmt::print("{}:\n", title);
  for (const rt::port& port : ports) fmt::print("  {:?}: {}\n", port.name, port.type_text());
}

template <class... Arguments>
auto in_notation(const request& asked, const Arguments&... arguments) {
  return asked.dot       ? qv::to_dot(arguments...)
         : asked.mermaid ? qv::to_mermaid(arguments...)
                         : qv::to_text(arguments...);
}

std::string stage_of(const request& asked, const rt::model& model, const given_inputs& inputs) {
  const std::vector<std::string> names = stage_names();
  const bool is_plain = asked.place == request{}.place && asked.plan.empty() && asked.delegate.empty();
  const auto stage = asked.stage.empty()
                         ? (is_plain ? rt::stage::arrows : rt::stage::placement)
                         : static_cast<rt::stage>(std::ranges::find(names, asked.stage) - names.begin() - 1);
  const std::vector<qv::tensor_type> none;
  if (stage == rt::stage::verified) return in_notation(asked, model, none, stage).value();
  const auto types = inputs.types();
  const auto shown = in_notation(asked, model, types, stage);
  if (!shown) fail("{}{}", shown.error().message(), inputs.guesses());
  if (asked.dot || asked.mermaid) return *shown;
  return fmt::format(
      "plan for {}{}{}\n{}{}", fmt::join(types, ", "), is_plain ? ", on the cpu" : "", one_line(inputs.guesses()),
      *shown, asked.stage.empty() ? "parallel fusion\n" + qv::to_text(model, types, rt::stage::fusion).value() : "");
}

}  // namespace

void run(const request& asked) {
  const session shared{asked};
  const progress line{"loading"};
  const rt::model model = shared.compile(qv::load_onnx(asked.model).value());
  const std::vector<rt::datum> inputs = given_inputs{asked, model.inputs()}.read();
  std::vector<rt::datum> outputs(model.outputs().size());
  line.show("running");
  shared.instantiate(model).run_on(inputs, outputs).value();
  line.erase();

  create_directories(asked.output_dir);
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    const auto stem = asked.output_dir / fmt::format("output_{}", k);
    if (outputs[k].numeric()) save(outputs[k], stem.string() + ".npy");
    for (int item = 0; const rt::datum& one : outputs[k].items())
      save(one, fmt::format("{}_{}.npy", stem.string(), item++));
    fmt::print("output_{}: {:?}: {}\n", k, model.outputs()[k].name, type_text(outputs[k]));
  }
}

void benchmark(const request& asked) {
  const session shared{asked};
  const progress line{"loading"};
  std::optional<rt::model> loaded;
  const double load = time_of([&] { loaded = shared.compile(qv::load_onnx(asked.model).value()); });
  const rt::model model = loaded.value();  // NOLINT(*-unchecked-optional-access)
  const given_inputs given{asked, model.inputs()};
  const std::vector<rt::datum> inputs = given.read_or_invent();
  std::vector<rt::datum> outputs(model.outputs().size());
  rt::instance instance = shared.instantiate(model);
  const auto once = [&] {
    if (const auto done = instance.run_on(inputs, outputs); !done)
      fail("{}{}", done.error().message(), given.guesses());
  };
  line.show("planning");
  const double first = time_of(once);
  const timings found = measure(once, asked.seconds, line);
  line.erase();

  const rt::statistics held = instance.statistics();
  if (asked.json) {
    return fmt::print(
        R"({{"median_ns": {:.1f}, "p99_ns": {:.1f}, "min_ns": {:.1f}, "allocations_per_run": {}, "runs": {}, )"
        R"("runs_per_sample": {}, "threads": {}, "load_ns": {:.0f}, "first_run_ns": {:.0f}, )"
        R"("run_bytes": {}, "folded_bytes": {}}})"
        "\n",
        found.percentile(50), found.percentile(99), found.percentile(0), found.allocations_per_run(), found.runs(),
        found.runs_per_sample, asked.threads, load, first, held.run_bytes, held.folded_bytes);
  }
  fmt::print("inputs       {}{}\n", fmt::join(inputs | ranges::views::transform(type_text), ", "),
             one_line(given.guesses()));
  fmt::print("load         {}, and {} for the first run\n", duration_text(load), duration_text(first));
  fmt::print("median       {}, of {} runs\n", duration_text(found.percentile(50)), found.runs());
  fmt::print("p99          {}\n", duration_text(found.percentile(99)));
  fmt::print("allocations  {} a run\n", found.allocations_per_run());
  fmt::print("memory       {} bytes for runs, and {} of folded constants\n", held.run_bytes, held.folded_bytes);
}

void check(const request& asked) {
  std::vector<std::filesystem::path> cases;
  for (const std::string& folder : asked.folders) {
    const std::size_t before = cases.size();
    if (std::filesystem::is_directory(folder)) find_cases(folder, cases);
    if (cases.size() == before) fail("{}: not a folder with a model.onnx anywhere in it", folder);
  }

  const session shared{asked};
  const progress line{""};
  const bool on_device = asked.place.device == qv::device::opencl || asked.place.device == qv::device::cuda;
  std::map<std::string, std::size_t> counts;
  for (std::size_t number = 0; const std::filesystem::path& folder : cases) {
    line.show(fmt::format("{} of {}: {}", ++number, cases.size(), folder.filename().string()));
    std::string verdict = "refused";
    std::string cause;
    try {
      fallbacks seen;
      cause = on_device ? try_case(folder, shared, seen) : try_case(folder, shared);
      verdict = cause.empty() ? "passed" : "wrong";
      if (cause.empty()) cause = seen.summary();
    } catch (const std::exception& refusal) {
      cause = refusal.what();
    }
    ++counts[verdict];
    line.erase();
    fmt::print("{:8}{}\n", verdict, one_line(folder.string() + (cause.empty() ? "" : ": ") + cause));
    static_cast<void>(std::fflush(stdout));  // a failure shows at the end
  }
  fmt::print("{} passed, {} refused, {} wrong\n", counts["passed"], counts["refused"], counts["wrong"]);
  if (counts["passed"] < cases.size())
    fail("{} of {} cases did not pass", cases.size() - counts["passed"], cases.size());
}

void inspect(const request& asked) {
  const session shared{asked};
  const bool draws = asked.dot || asked.mermaid;
  const rt::graph net = qv::load_onnx(asked.model).value();
  const given_inputs inputs{asked, net.inputs()};
  const std::vector<std::string> missing = shared.operators.missing_from(net);
  if (!draws) {
    list_ports("inputs", net.inputs());
    list_ports("outputs", net.outputs());
    fmt::print("unsupported operators:{}\n", missing.empty() ? " none" : "");
    for (const std::string& name : missing) fmt::print("  {}\n", one_line(name));
  }
  if (asked.stage == "loaded") return fmt::print("{}", in_notation(asked, net));

  const rt::model model = shared.compile(net);
  const bool chosen = !asked.stage.empty() || !asked.shapes.empty() || !asked.inputs.empty();
  std::string shown;
  try {
    const progress line{"planning"};
    shown = stage_of(asked, model, inputs);
  } catch (const std::runtime_error& cause) {
    if (chosen || inputs.are_certain()) throw;
    static_cast<void>(std::fprintf(stderr, "quiver: there is no plan yet, so this is the graph: %s\n",
                                   one_line(cause.what()).c_str()));
    shown = in_notation(asked, model, std::vector<qv::tensor_type>{}, rt::stage::verified).value();
  }
  fmt::print("{}", shown);
}
