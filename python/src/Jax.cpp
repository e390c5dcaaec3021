#include "Jax.h"

#include "NativeFunction.h"

using namespace mlir::ad;
using namespace mlir::ad::python;

namespace {

/// A description is a function of the array, or `(aval, sharding, devices)` for `place`.
py::object placeResults(py::function place, py::tuple descriptions, py::function unflatten,
                        py::list results) {
  py::list placed(results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    py::object description = descriptions[i], result = results[i];
    if (PyTuple_CheckExact(description.ptr())) {
      auto parts = py::reinterpret_borrow<py::tuple>(description);
      placed[i] = place(parts[0], parts[1], py::make_tuple(result), parts[2], false);
    } else {
      placed[i] = description(result);
    }
  }
  return unflatten(placed);
}

/// The leading fields of the structures of XLA's foreign function interface. XLA keeps their
/// layout, and declaring them here lets the package be built without JAX.
namespace xla {

constexpr int majorVersion = 0, minorVersion = 3;
constexpr int metadataRequest = 1, unknownError = 2;

struct Extension {
  size_t size;
  int kind;
  Extension *next;
};
struct Header {
  size_t size;
  Extension *extensions;
};
struct Version {
  Header header;
  int major, minor;
};
struct Metadata {
  size_t size;
  Version version;
  uint32_t traits;
};
struct MetadataRequest {
  Extension extension;
  Metadata *metadata;
};
struct ErrorRequest {
  Header header;
  const char *message;
  int code;
};
struct Api {
  Header header;
  Version version;
  const void *internals;
  void *(*makeError)(ErrorRequest *);
};
struct Buffer {
  Header header;
  int dtype;
  void *data;
  int64_t rank;
  int64_t *sizes;
};
struct Buffers {
  Header header;
  int64_t count;
  int *kinds;
  Buffer **buffers;
};
struct Scalar {
  int dtype;
  void *value;
};
struct Attributes {
  Header header;
  int64_t count;
  int *kinds;
  void **names;
  Scalar **values;
};
struct Call {
  Header header;
  const Api *api;
  void *context;
  int stage;
  Buffers arguments, results;
  Attributes attributes;
};

} // namespace xla

llvm::SmallVector<AdArray, 16> asArrays(const xla::Buffers &list) {
  llvm::SmallVector<AdArray, 16> arrays;
  for (xla::Buffer *buffer : llvm::ArrayRef(list.buffers, list.count))
    arrays.push_back({buffer->data, buffer->sizes});
  return arrays;
}

/// The call's one attribute is the address of a `NativeFunction`, which Python keeps alive.
void *serveXla(xla::Call *call) {
  if (xla::Extension *request = call->header.extensions;
      request && request->kind == xla::metadataRequest) {
    xla::Metadata *metadata = reinterpret_cast<xla::MetadataRequest *>(request)->metadata;
    metadata->version = {{sizeof(xla::Version), nullptr}, xla::majorVersion, xla::minorVersion};
    metadata->traits = 0;
    return nullptr;
  }
  auto *function = *static_cast<const NativeFunction **>(call->attributes.values[0]->value);
  std::optional<std::string> failure =
      function->callOnBuffers(asArrays(call->arguments).data(), asArrays(call->results).data());
  if (!failure)
    return nullptr;
  xla::ErrorRequest error{{sizeof(error), nullptr}, failure->c_str(), xla::unknownError};
  return call->api->makeError(&error);
}

} // namespace

void mlir::ad::python::defineJaxSupport(py::module_ &module) {
  module.def("place_results", placeResults);
  module.def("xla_handler", [] { return py::capsule(reinterpret_cast<void *>(serveXla)); });
  module.def("address_of",
             [](const NativeFunction &function) { return reinterpret_cast<intptr_t>(&function); });
}
