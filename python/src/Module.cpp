// The extension `mlir_ad._native`. Its stub, `_native.pyi`, is written by hand.

#define AD_DEFINE_NUMPY_API
#include "NumPy.h"

#include "Compiler.h"
#include "Dispatcher.h"
#include "Jax.h"
#include "NativeFunction.h"

#include "AD/Jacobians/Sparsity.h"
#include "AD/Routines/Routines.h"

#include <pybind11/numpy.h>
#include <pybind11/stl.h>

using namespace mlir::ad;
using namespace mlir::ad::python;

namespace {

using WithoutGIL = py::call_guard<py::gil_scoped_release>;

/// File names and string attributes can hold any bytes.
py::object decode(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), text.size(), "backslashreplace"));
}

void defineCompileError(py::module_ &module) {
  static py::handle type =
      py::exception<CompileError>(module, "CompileError", PyExc_ValueError).release();
  type.attr("__module__") = "mlir_ad.errors";
  type.attr("__doc__") = "MLIR could not be parsed, differentiated or compiled.";
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      if (thrown)
        std::rethrow_exception(thrown);
    } catch (const CompileError &error) {
      py::set_error(type, decode(error.what()));
    }
  });
}

void defineCompiler(py::module_ &module) {
  py::enum_<TieRule>(module, "TieRule")
      .value("split", TieRule::Split)
      .value("first", TieRule::First)
      .value("last", TieRule::Last);
  py::enum_<Stage>(module, "Stage")
      .value("simplified", Stage::Simplified)
      .value("kernels", Stage::Kernels)
      .value("graphviz", Stage::Graphviz)
      .value("vectorized", Stage::Vectorized)
      .value("llvm_dialect", Stage::LLVMDialect)
      .value("llvm_ir", Stage::LLVMIR)
      .value("assembly", Stage::Assembly);

  py::class_<FunctionDescription>(module, "FunctionDescription")
      .def_readonly("name", &FunctionDescription::name)
      .def_readonly("arguments", &FunctionDescription::arguments)
      .def_readonly("results", &FunctionDescription::results);
  py::class_<Compiled>(module, "Compiled")
      .def_readonly("function", &Compiled::function)
      .def("profile", [](const Compiled &self) {
        py::list rows;
        for (const KernelProfile &kernel : self.executable->profile())
          rows.append(py::make_tuple(decode(kernel.name), decode(kernel.location), kernel.calls,
                                     kernel.seconds, kernel.flops, kernel.bytes, kernel.tasks,
                                     kernel.balance));
        return rows;
      });

  py::class_<Source>(module, "Source")
      .def(py::init([](std::string text, std::vector<std::string> libraries, std::string entry,
                       TieRule ties, bool strongZero, bool optimize, bool checkNaN, bool profile,
                       std::string cpu) {
             Source source{std::move(text), std::move(libraries), std::move(entry), {}, {}};
             source.differentiation.ties = ties;
             source.differentiation.strongZero = strongZero;
             source.differentiation.lowerLinearOps = false;
             source.differentiation.avoidsNaN = checkNaN;
             source.codegen.optimize = optimize;
             source.codegen.checkNaN = checkNaN;
             source.codegen.profile = profile;
             source.codegen.cpu = std::move(cpu);
             source.warn = [](const std::string &message) {
               py::gil_scoped_acquire acquired;
               py::module_::import("warnings")
                   .attr("warn")(decode(message), py::handle(PyExc_RuntimeWarning));
             };
             return source;
           }),
           py::arg("text"), py::arg("libraries"), py::arg("entry"), py::kw_only(), py::arg("ties"),
           py::arg("strong_zero"), py::arg("optimize"), py::arg("check_nans"), py::arg("profile"),
           py::arg("cpu"))
      .def("compile", &Source::compile, WithoutGIL())
      .def("compile_dependence", &Source::compileDependence, WithoutGIL())
      .def("expose_kinks",
           [](const Source &self, const std::vector<int64_t> &wrt, const std::string &suffix) {
             auto [library, kinks] = self.exposeKinks(wrt, suffix);
             py::list sites;
             for (const KinkDescription &kink : kinks)
               sites.append(py::make_tuple(kink.kind, decode(kink.location), kink.shape));
             return py::make_tuple(py::bytes(library.bytecode), std::move(library.functions),
                                   sites);
           })
      .def("find_singularities", &Source::findSingularities, WithoutGIL())
      .def("save", &Source::save, WithoutGIL())
      .def("write_bytecode", [](const Source &self) { return py::bytes(self.writeBytecode()); })
      .def("print_ir", &Source::printIR, WithoutGIL())
      .def("print_stage", &Source::printStage, WithoutGIL())
      .def("infer_result_shapes", &Source::inferResultShapes, WithoutGIL());

  module.def("load_library", [](const std::string &contents, const std::string &fileName,
                                const std::string &suffix) {
    auto [bytecode, functions] = [&] {
      py::gil_scoped_release released;
      return loadLibrary(contents, fileName, suffix);
    }();
    return py::make_tuple(py::bytes(bytecode), std::move(functions));
  });
}

void defineNativeFunction(py::module_ &module) {
  py::class_<NativeFunction>(module, "NativeFunction")
      .def(py::init([](const Compiled &compiled, py::sequence arguments, py::sequence results,
                       py::sequence callbacks) {
        return NativeFunction(compiled.executable, arguments, results, callbacks);
      }))
      .def("__call__", [](const NativeFunction &self, py::args arguments) {
        py::list results;
        for (py::object &result :
             self.call({PySequence_Fast_ITEMS(arguments.ptr()), arguments.size()}))
          results.append(result);
        return results;
      });
}

} // namespace

PYBIND11_MODULE(_native, module) {
  if (PyArray_ImportNumPyAPI() < 0)
    throw py::error_already_set();
  module.attr("version") = AD_VERSION;
  defineCompileError(module);
  defineCompiler(module);
  defineNativeFunction(module);
  defineDispatcher(module);
  defineJaxSupport(module);
  using Indices = py::array_t<int64_t, py::array::c_style | py::array::forcecast>;
  module.def("color_columns", [](const Indices &starts, const Indices &columns, int64_t count) {
    std::vector<int64_t> colors =
        colorColumns(llvm::ArrayRef(starts.data(), starts.size()),
                     llvm::ArrayRef(columns.data(), columns.size()), count);
    return Indices(colors.size(), colors.data());
  });
  module.def("run_opt", runOpt);
  module.def("use_scipy_openblas", routines::useScipyOpenBlas);
  module.def("free_idle_memory", freeIdleMemory);
  module.def("get_thread_count", getThreadCount);
  module.def("set_thread_count", setThreadCount);
}
