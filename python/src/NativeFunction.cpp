#include "NativeFunction.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <chrono>
#include <cstring>

using namespace mlir::ad;
using namespace mlir::ad::python;

namespace {

/// NumPy keeps freed blocks below this size, and needs no object to own them.
constexpr int64_t smallestPooledBytes = 1024;
/// Looking for Ctrl-C takes the GIL, which a busy thread hands over only every 5 ms.
constexpr std::chrono::milliseconds signalInterval(100);

template <typename T>
std::vector<T> convertEach(py::handle descriptions) {
  std::vector<T> converted;
  for (py::handle description : descriptions)
    converted.emplace_back(description);
  return converted;
}

py::object makeArray(const ArrayType &type, const int64_t *shape, void *data) {
  return checked(PyArray_NewFromDescr(reinterpret_cast<PyTypeObject *>(type.arrayClass.ptr()),
                                      asDescr(type.dtype.inc_ref()), type.shape.size(), shape,
                                      nullptr, data, data ? NPY_ARRAY_CARRAY : 0, nullptr));
}

/// An array that gives `data` back to the pool when it dies.
py::object adoptPooled(const ArrayType &type, const int64_t *shape, void *data, int64_t bytes) {
  PyObject *capsule = PyCapsule_New(data, nullptr, [](PyObject *self) {
    releasePooled(PyCapsule_GetPointer(self, nullptr),
                  reinterpret_cast<intptr_t>(PyCapsule_GetContext(self)));
  });
  if (!capsule)
    releasePooled(data, bytes);
  py::object owner = checked(capsule);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the context is the capsule's only spare field.
  PyCapsule_SetContext(capsule, reinterpret_cast<void *>(bytes));
  py::object array = makeArray(type, shape, data);
  PyArray_SetBaseObject(asArray(array), owner.release().ptr());
  return array;
}

py::object allocate(const ArrayType &type, bool isAligned) {
  if (type.bytes < (isAligned ? 1 : smallestPooledBytes))
    return makeArray(type, type.shape.data(), nullptr);
  void *data = allocatePooled(type.bytes);
  if (!data)
    throw std::bad_alloc();
  return adoptPooled(type, type.shape.data(), data, type.bytes);
}

/// A view such as `bytes.view(bool)` can hold other values than the 0 and 1 that kernels expect.
bool holdsOddBooleans(PyArrayObject *array) {
  if (PyArray_TYPE(array) != NPY_BOOL)
    return false;
  uint8_t bits = 0;
  for (uint8_t byte :
       llvm::ArrayRef(static_cast<uint8_t *>(PyArray_DATA(array)), PyArray_SIZE(array)))
    bits |= byte;
  return bits > 1;
}

/// `object` itself if compiled code can read it as it is, and a dense copy otherwise.
py::object makeDense(PyObject *object, const ArrayType &type) {
  py::object array = py::reinterpret_borrow<py::object>(object);
  if (!PyArray_Check(object) || PyArray_DESCR(asArray(array)) != asDescr(type.dtype) ||
      !PyArray_CHKFLAGS(asArray(array), NPY_ARRAY_CARRAY_RO))
    array = checked(
        PyArray_FromAny(object, asDescr(type.dtype.inc_ref()), 0, 0, NPY_ARRAY_CARRAY_RO, nullptr));
  if (holdsOddBooleans(asArray(array)))
    array = array.attr("view")("uint8").attr("astype")("bool");
  auto fits = [](int64_t wanted, int64_t size) { return wanted < 0 || wanted == size; };
  if (!llvm::equal(type.shape,
                   llvm::ArrayRef(PyArray_DIMS(asArray(array)), PyArray_NDIM(asArray(array))),
                   fits))
    throw py::value_error("an argument does not have the shape that was compiled for");
  return array;
}

llvm::ArrayRef<int64_t> shapeOf(py::handle array) {
  return llvm::ArrayRef(PyArray_DIMS(asArray(array)), PyArray_NDIM(asArray(array)));
}

bool canWriteDirectly(py::handle destination, const ArrayType &type,
                      llvm::ArrayRef<py::object> arguments, llvm::ArrayRef<py::object> others) {
  PyArrayObject *array = asArray(destination);
  auto overlaps = [&](const py::object &other) {
    char *start = PyArray_BYTES(array), *otherStart = PyArray_BYTES(asArray(other));
    return start < otherStart + PyArray_NBYTES(asArray(other)) && otherStart < start + type.bytes;
  };
  return PyArray_DESCR(array) == asDescr(type.dtype) && PyArray_CHKFLAGS(array, NPY_ARRAY_CARRAY) &&
         shapeOf(destination) == llvm::ArrayRef(type.shape) && llvm::none_of(arguments, overlaps) &&
         llvm::none_of(others, overlaps);
}

void copyInto(py::handle destination, py::handle result) {
  if (shapeOf(destination) != shapeOf(result))
    throw py::value_error("an array of `out` does not have the shape of its result");
  if (PyArray_CopyInto(asArray(destination), asArray(result)) < 0)
    throw py::error_already_set();
}

PyObject *exceptionFor(CallError::Kind kind) {
  switch (kind) {
  case CallError::Kind::Assertion:
    return PyExc_AssertionError;
  case CallError::Kind::Shape:
    return PyExc_ValueError;
  case CallError::Kind::Index:
    return PyExc_IndexError;
  case CallError::Kind::DivisionByZero:
    return PyExc_ZeroDivisionError;
  case CallError::Kind::Memory:
    return PyExc_MemoryError;
  case CallError::Kind::NaN:
    return PyExc_FloatingPointError;
  case CallError::Kind::Host:
  case CallError::Kind::Cancelled:
    break;
  }
  return PyExc_RuntimeError;
}

/// Serves one call. Its virtual methods are entered without the GIL.
class PythonHost final : public CallHost {
public:
  explicit PythonHost(llvm::ArrayRef<Callback> callbacks) : callbacks(callbacks) {}
  PythonHost(const PythonHost &) = delete;
  ~PythonHost() override {
    for (Block &block : blocks)
      if (block.data)
        releasePooled(block.data, block.bytes);
  }

  void *allocateResult(int64_t result, int64_t bytes) override {
    bytes = std::max<int64_t>(bytes, 1);
    return blocks.emplace_back(Block{result, allocatePooled(bytes), bytes}).data;
  }

  bool callHost(int64_t id, const AdArray *arguments, const AdArray *results) override {
    py::gil_scoped_acquire gil;
    try {
      runCallback(callbacks[id], arguments, results);
      return true;
    } catch (...) {
      error = std::current_exception();
      return false;
    }
  }

  bool isCancelled() override {
    auto now = std::chrono::steady_clock::now();
    if (!lastSignalCheck)
      lastSignalCheck = now;
    if (now - *lastSignalCheck < signalInterval)
      return false;
    lastSignalCheck = now;
    py::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() == 0)
      return false;
    error = std::make_exception_ptr(py::error_already_set());
    return true;
  }

  py::object takeResult(int64_t result, const ArrayType &type, const AdArray &array) {
    for (Block &block : blocks)
      if (block.result == result && block.data)
        return adoptPooled(type, array.shape, std::exchange(block.data, nullptr), block.bytes);
    throw std::runtime_error("compiled code returned a result that it did not allocate");
  }

  [[noreturn]] void raise(const CallError &failure) const {
    if (error)
      std::rethrow_exception(error);
    py::set_error(exceptionFor(failure.kind),
                  checked(PyUnicode_DecodeUTF8(failure.message.data(), failure.message.size(),
                                               "backslashreplace")));
    throw py::error_already_set();
  }

private:
  /// The function gets copies, since it may keep them or write to them.
  static void runCallback(const Callback &callback, const AdArray *arguments,
                          const AdArray *results) {
    py::list copies;
    for (auto [i, type] : llvm::enumerate(callback.argumentTypes)) {
      py::object copy =
          makeArray(type, type.bytes < 0 ? arguments[i].shape : type.shape.data(), nullptr);
      if (int64_t bytes = PyArray_NBYTES(asArray(copy)))
        std::memcpy(PyArray_DATA(asArray(copy)), arguments[i].data, bytes);
      copies.append(copy);
    }
    py::list returned = callback.function(copies);
    for (auto [i, type] : llvm::enumerate(callback.resultTypes)) {
      py::object array = makeDense(returned[i].ptr(), type);
      if (type.bytes > 0)
        std::memcpy(results[i].data, PyArray_DATA(asArray(array)), type.bytes);
    }
  }

  struct Block {
    int64_t result;
    void *data;
    int64_t bytes;
  };
  llvm::ArrayRef<Callback> callbacks;
  llvm::SmallVector<Block, 4> blocks;
  std::optional<std::chrono::steady_clock::time_point> lastSignalCheck;
  std::exception_ptr error;
};

} // namespace

ArrayType::ArrayType(py::handle description)
    : dtype(description[py::int_(0)]), arrayClass(description[py::int_(2)]) {
  if (!PyArray_DescrCheck(dtype.ptr()) || !PyType_Check(arrayClass.ptr()))
    throw py::type_error("expected (dtype, shape, class)");
  bytes = PyDataType_ELSIZE(asDescr(dtype));
  for (py::handle size : description[py::int_(1)])
    shape.push_back(size.cast<int64_t>());
  if (llvm::is_contained(shape, -1)) {
    bytes = -1;
    return;
  }
  for (int64_t size : shape)
    if (llvm::MulOverflow(bytes, size, bytes))
      throw std::bad_alloc();
}

Callback::Callback(py::handle description)
    : function(description[py::int_(0)]),
      argumentTypes(convertEach<ArrayType>(description[py::int_(1)])),
      resultTypes(convertEach<ArrayType>(description[py::int_(2)])) {}

NativeFunction::NativeFunction(std::shared_ptr<Executable> executable, py::sequence argumentTypes,
                               py::sequence resultTypes, py::sequence callbacks)
    : executable(std::move(executable)), argumentTypes(convertEach<ArrayType>(argumentTypes)),
      resultTypes(convertEach<ArrayType>(resultTypes)),
      callbacks(convertEach<Callback>(callbacks)) {
  for (const ArrayType &type : this->resultTypes)
    if (type.bytes < 0)
      dynamicResultRanks += type.shape.size();
}

Results NativeFunction::call(llvm::ArrayRef<PyObject *> arguments,
                             llvm::ArrayRef<py::object> destinations, bool aligns) const {
  if (arguments.size() != argumentTypes.size())
    throw py::type_error("a compiled function got the wrong number of arguments");
  // The references keep the arrays alive, and the sizes are copied, since another thread may
  // change a container or reshape an array in place once the GIL is released.
  llvm::SmallVector<py::object, 16> dense;
  llvm::SmallVector<int64_t, 64> sizes;
  for (auto [argument, type] : llvm::zip_equal(arguments, argumentTypes)) {
    PyArrayObject *array = asArray(dense.emplace_back(makeDense(argument, type)));
    sizes.append(PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array));
  }
  sizes.append(dynamicResultRanks, 0);

  int64_t *nextShape = sizes.data();
  auto takeShape = [&](const ArrayType &type) {
    return std::exchange(nextShape, nextShape + type.shape.size());
  };
  llvm::SmallVector<AdArray, 16> inputs, outputs;
  for (auto [array, type] : llvm::zip_equal(dense, argumentTypes))
    inputs.push_back({PyArray_DATA(asArray(array)), takeShape(type)});
  Results results;
  for (auto [i, type] : llvm::enumerate(resultTypes)) {
    if (type.bytes < 0) {
      results.emplace_back();
      outputs.push_back({nullptr, takeShape(type)});
      continue;
    }
    bool isDirect = !destinations.empty() &&
                    canWriteDirectly(destinations[i], type, dense, destinations.take_front(i));
    PyArrayObject *array =
        asArray(results.emplace_back(isDirect ? destinations[i] : allocate(type, aligns)));
    outputs.push_back({PyArray_DATA(array), const_cast<int64_t *>(type.shape.data())});
  }

  PythonHost host(callbacks);
  PyThreadState *thread = PyEval_SaveThread();
  std::optional<CallError> failure = executable->call(inputs.data(), outputs.data(), host);
  PyEval_RestoreThread(thread);
  if (failure)
    host.raise(*failure);
  for (auto [i, result] : llvm::enumerate(results))
    if (!result)
      result = host.takeResult(i, resultTypes[i], outputs[i]);
  for (auto [result, destination] : llvm::zip(results, destinations))
    if (!result.is(destination))
      copyInto(destination, std::exchange(result, destination));
  return results;
}

std::optional<std::string> NativeFunction::callOnBuffers(AdArray *arguments,
                                                         AdArray *results) const {
  PythonHost host(callbacks);
  std::optional<CallError> failure = executable->call(arguments, results, host);
  if (!failure)
    return std::nullopt;
  py::gil_scoped_acquire gil;
  try {
    host.raise(*failure);
  } catch (const std::exception &error) {
    return error.what();
  }
}
