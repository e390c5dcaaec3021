#include "Dispatcher.h"

#include "NativeFunction.h"
#include "Signature.h"

#include "llvm/ADT/DenseMap.h"
#include "llvm/ADT/STLExtras.h"

#include <pybind11/stl.h>

using namespace mlir::ad::python;

namespace {

/// Set once when the package is imported, and never released.
FlattenHooks hooks;
/// Context variables: the trace that is staging, if any, and this context's overrides of options.
py::handle stagingTrace, optionOverrides;
/// Changes whenever an option that holds for all threads does.
int64_t optionsVersion = 0;

py::object read(py::handle variable) {
  PyObject *value;
  if (PyContextVar_Get(variable.ptr(), Py_None, &value) < 0)
    throw py::error_already_set();
  return py::reinterpret_steal<py::object>(value);
}

/// Builds a tree like `layout`, whose leaves are positions in `results`.
py::object rebuild(PyObject *layout, Results &results) {
  if (PyLong_CheckExact(layout))
    return std::move(results[PyLong_AsSsize_t(layout)]);
  if (PyTuple_CheckExact(layout) || PyList_CheckExact(layout)) {
    Py_ssize_t size = PySequence_Fast_GET_SIZE(layout);
    py::object items = checked(PyList_CheckExact(layout) ? PyList_New(size) : PyTuple_New(size));
    for (Py_ssize_t i = 0; i < size; ++i)
      PySequence_Fast_ITEMS(items.ptr())[i] =
          rebuild(PySequence_Fast_GET_ITEM(layout, i), results).release().ptr();
    return items;
  }
  if (PyDict_CheckExact(layout)) {
    py::dict items;
    for (auto [key, value] : py::reinterpret_borrow<py::dict>(layout))
      items[key] = rebuild(value.ptr(), results);
    return items;
  }
  if (layout == Py_None)
    return py::none();
  // Other containers are built by a function of all the results.
  py::list all(results.size());
  for (auto [i, result] : llvm::enumerate(results))
    all[i] = std::move(result);
  return py::handle(layout)(all);
}

struct Entry {
  Signature signature;
  /// What `_prepare` returned, which owns the fields below.
  py::tuple plan;
  const NativeFunction *program;
  /// Hidden arguments, which follow the leaves.
  std::vector<PyObject *> constants;
  PyObject *layout;
  /// Checks the sizes that are not in the signature, or None.
  PyObject *guard;
};

/// A subclass defines `_prepare(*args, **kwargs)`, which returns
/// `(program, constants, layout, guard)` or None, and `_call`, which serves every other call.
class Dispatcher {
public:
  Dispatcher(std::vector<int64_t> staticPositions, py::frozenset staticNames, bool withSizes,
             bool takesOut)
      : staticPositions(std::move(staticPositions)), staticNames(std::move(staticNames)),
        withSizes(withSizes), takesOut(takesOut) {}

  /// Makes this a dispatcher for the containers and arrays of another library. What the functions
  /// in `contexts` return is part of each call's signature.
  void serveLibrary(py::function flatten, py::dict arrays, py::tuple contexts) {
    library = {std::move(flatten), std::move(arrays), std::move(contexts)};
  }

  py::object call(py::handle self, PyObject *args, PyObject *kwargs) {
    auto forward = [&](const char *method) {
      return checked(PyObject_Call(self.attr(method).ptr(), args, kwargs));
    };
    FlattenHooks ownHooks = hooks;
    if (library) {
      ownHooks.flatten = library->flatten;
      ownHooks.foreignArrays = library->arrays;
    }
    Flattener flat(ownHooks, withSizes);
    PyObject *out = takesOut && kwargs ? PyDict_GetItemString(kwargs, "out") : nullptr;
    llvm::SmallVector<py::object, 16> destinations;
    if (!read(stagingTrace).is_none() || (out && !flattenOut(out, flat, destinations)) ||
        !flatten(args, kwargs, flat))
      return forward("_call");
    std::optional<size_t> hash = tryHash(flat.signature);
    if (!hash)
      return forward("_call");
    llvm::SmallVector<PyObject *, 16> arguments;
    for (const py::object &leaf : flat.leaves)
      arguments.push_back(leaf.ptr());

    std::shared_ptr<Entry> entry = find(*hash, flat.signature, arguments);
    if (!entry) {
      py::object plan = forward("_prepare");
      if (plan.is_none())
        return forward("_call");
      entry = insert(*hash, std::move(flat.signature), plan);
    }
    llvm::append_range(arguments, entry->constants);
    Results results = entry->program->call(arguments, destinations, library.has_value());
    return out && out != Py_None ? py::reinterpret_borrow<py::object>(out)
                                 : rebuild(entry->layout, results);
  }

  void clear() { std::exchange(entries, decltype(entries)()); }

  int traverse(visitproc visit, void *arg) const {
    for (const auto &[hash, bucket] : entries) {
      for (const std::shared_ptr<Entry> &entry : bucket) {
        Py_VISIT(entry->plan.ptr());
        for (const py::object &object : entry->signature.objects)
          Py_VISIT(object.ptr());
      }
    }
    return 0;
  }

private:
  using Bucket = llvm::SmallVector<std::shared_ptr<Entry>, 1>;

  bool flatten(PyObject *args, PyObject *kwargs, Flattener &flat) const {
    Py_ssize_t count = PyTuple_GET_SIZE(args);
    flat.signature.words.append({optionsVersion, count});
    if (py::object overrides = read(optionOverrides); !overrides.is_none())
      flat.addStatic(overrides.ptr());
    if (library)
      for (py::handle context : library->contexts)
        flat.signature.unhashed.push_back(checked(PyObject_CallNoArgs(context.ptr())));
    for (Py_ssize_t i = 0; i < count; ++i) {
      if (llvm::is_contained(staticPositions, i) || llvm::is_contained(staticPositions, i - count))
        flat.addStatic(PyTuple_GET_ITEM(args, i));
      else if (!flat.addTree(PyTuple_GET_ITEM(args, i)))
        return false;
    }
    PyObject *name, *value;
    for (Py_ssize_t position = 0; kwargs && PyDict_Next(kwargs, &position, &name, &value);) {
      if (takesOut && PyUnicode_CompareWithASCIIString(name, "out") == 0)
        continue;
      flat.addStatic(name);
      if (staticNames.contains(name))
        flat.addStatic(value);
      else if (!flat.addTree(value))
        return false;
    }
    return true;
  }

  static bool flattenOut(PyObject *out, Flattener &flat,
                         llvm::SmallVectorImpl<py::object> &destinations) {
    if (!flat.addTree(out))
      return false;
    destinations = std::exchange(flat.leaves, {});
    return llvm::all_of(destinations,
                        [](const py::object &leaf) { return PyArray_Check(leaf.ptr()); });
  }

  /// Python explains why a static value cannot be hashed. The top bit is cleared, since `DenseMap`
  /// reserves the largest keys.
  static std::optional<size_t> tryHash(const Signature &signature) {
    try {
      return signature.hash() >> 1;
    } catch (py::error_already_set &error) {
      if (!error.matches(PyExc_TypeError))
        throw;
      return std::nullopt;
    }
  }

  std::shared_ptr<Entry> find(size_t hash, const Signature &signature,
                              llvm::ArrayRef<PyObject *> leaves) const {
    // `lookup` copies the bucket: comparing runs Python code, and other threads may insert.
    for (std::shared_ptr<Entry> &entry : entries.lookup(hash))
      if (entry->signature == signature && passesGuard(*entry, leaves))
        return std::move(entry);
    return nullptr;
  }

  static bool passesGuard(const Entry &entry, llvm::ArrayRef<PyObject *> leaves) {
    return entry.guard == Py_None ||
           checked(PyObject_Vectorcall(entry.guard, leaves.data(), leaves.size(), nullptr))
               .is(py::handle(Py_True));
  }

  std::shared_ptr<Entry> insert(size_t hash, Signature signature, py::tuple plan) {
    auto entry = std::make_shared<Entry>();
    entry->signature = std::move(signature);
    entry->plan = plan;
    entry->program = plan[0].cast<const NativeFunction *>();
    for (py::handle constant : plan[1].cast<py::tuple>())
      entry->constants.push_back(constant.ptr());
    entry->layout = plan[2].ptr();
    entry->guard = plan[3].ptr();
    return entries[hash].emplace_back(std::move(entry));
  }

  struct Library {
    py::function flatten;
    py::dict arrays;
    py::tuple contexts;
  };
  std::optional<Library> library;
  std::vector<int64_t> staticPositions;
  py::frozenset staticNames;
  bool withSizes;
  /// Whether the keyword `out` holds arrays for the results, and is not the function's own.
  bool takesOut;
  llvm::DenseMap<size_t, Bucket> entries;
};

/// Null until `__init__` has run. This skips the type lookup of `py::cast`.
Dispatcher *dispatcherOf(PyObject *self) {
  auto held = reinterpret_cast<py::detail::instance *>(self)->get_value_and_holder();
  return held.holder_constructed() ? held.value_ptr<Dispatcher>() : nullptr;
}

/// A slot, since a method bound by pybind11 would cost more than the rest of a call.
PyObject *callSlot(PyObject *self, PyObject *args, PyObject *kwargs) {
  try {
    Dispatcher *dispatcher = dispatcherOf(self);
    if (!dispatcher)
      throw py::type_error("the function was not initialized");
    return dispatcher->call(self, args, kwargs).release().ptr();
  } catch (py::error_already_set &error) {
    error.restore();
  } catch (const py::builtin_exception &error) {
    error.set_error();
  } catch (const std::bad_alloc &) {
    PyErr_NoMemory();
  } catch (const std::exception &error) {
    py::set_error(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

void setUpSlots(PyHeapTypeObject *heapType) {
  PyTypeObject &type = heapType->ht_type;
  type.tp_call = callSlot;
  type.tp_flags |= Py_TPFLAGS_HAVE_GC;
  type.tp_traverse = [](PyObject *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE(self));
    return py::detail::is_holder_constructed(self) ? dispatcherOf(self)->traverse(visit, arg) : 0;
  };
  type.tp_clear = [](PyObject *self) {
    if (py::detail::is_holder_constructed(self))
      dispatcherOf(self)->clear();
    return 0;
  };
}

} // namespace

void mlir::ad::python::defineDispatcher(py::module_ &module) {
  py::class_<Dispatcher>(module, "Dispatcher", py::custom_type_setup(setUpSlots))
      .def(py::init<std::vector<int64_t>, py::frozenset, bool, bool>())
      .def("_serve_library", &Dispatcher::serveLibrary)
      .def("_forget", &Dispatcher::clear);
  module.def("configure_dispatch", [](py::type arrayClass, py::type weakArrayClass,
                                      py::function flatten, py::object trace, py::object options) {
    hooks = {arrayClass.release(), weakArrayClass.release(), flatten.release(), {}};
    stagingTrace = trace.release();
    optionOverrides = options.release();
  });
  module.def("note_options_changed", [] { ++optionsVersion; });
}
