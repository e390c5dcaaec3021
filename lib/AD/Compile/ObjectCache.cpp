// A file is a checksum of its name and of the rest, and then each object after its length.

#include "ObjectCache.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/CachePruning.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

#include <dlfcn.h>
#include <unistd.h>

#include <fstream>

namespace mlir::ad {
namespace {

namespace fs = llvm::sys::fs;

constexpr uint64_t maxCacheBytes = 1 << 30;

class HashingStream : public llvm::raw_ostream {
public:
  std::string digest() {
    flush();
    return llvm::toHex(hasher.final<20>(), /*LowerCase=*/true);
  }

private:
  void write_impl(const char *data, size_t size) override {
    hasher.update(StringRef(data, size));
    position += size;
  }
  uint64_t current_pos() const override { return position; }

  llvm::BLAKE3 hasher;
  uint64_t position = 0;
};

std::string checksumOf(StringRef path, StringRef payload) {
  HashingStream stream;
  stream << llvm::sys::path::filename(path) << payload;
  return stream.digest();
}

/// What we load, we run.
bool isOnlyOurs(const Twine &path) {
  fs::file_status status;
  return !fs::status(path, status) && status.getUser() == geteuid() &&
         !(status.permissions() & (fs::group_write | fs::others_write));
}

std::string findFolder() {
  SmallString<128> folder;
  if (const char *chosen = std::getenv("MLIR_AD_CACHE_DIR"))
    folder = chosen;
  else if (llvm::sys::path::cache_directory(folder))
    llvm::sys::path::append(folder, "mlir-ad");
  bool isUsable =
      !folder.empty() && !fs::create_directories(folder, true, fs::owner_all) && isOnlyOurs(folder);
  return isUsable ? std::string(folder) : "";
}

/// Two builds of one version may differ, so the version is the file that holds this code.
std::string buildIdentity() {
  Dl_info library;
  fs::file_status status;
  if (!dladdr(reinterpret_cast<void *>(&buildIdentity), &library) ||
      fs::status(library.dli_fname, status))
    (void)fs::status("/proc/self/exe", status);
  return (Twine(AD_VERSION " " LLVM_VERSION_STRING " ") + Twine(status.getSize()) + " " +
          Twine(status.getLastModificationTime().time_since_epoch().count()))
      .str();
}

} // namespace

CacheEntry::CacheEntry(ModuleOp module, const Target &target, const CodegenOptions &options) {
  static const std::string build = buildIdentity();
  std::string folder = findFolder();
  HashingStream key;
  key << build << ' ' << target.triple << ' ' << target.cpu << ' ' << target.features << ' '
      << target.l1Bytes << ' ' << target.l2Bytes << ' ' << target.threads << ' ' << options.optimize << options.profile << options.checkNaN;
  // `pruneCache` touches only files with this prefix.
  if (!folder.empty() && succeeded(writeBytecodeToFile(module, key)))
    path = folder + "/llvmcache-mlir-ad-" + key.digest();
  key.flush();
}

std::optional<Objects> CacheEntry::load() const {
  if (path.empty() || !isOnlyOurs(path))
    return std::nullopt;
  auto file = llvm::MemoryBuffer::getFile(path, false, false, /*IsVolatile=*/true);
  if (!file)
    return std::nullopt;
  auto [checksum, payload] = (*file)->getBuffer().split('\n');
  if (checksum != checksumOf(path, payload))
    return std::nullopt;
  Objects objects;
  while (payload.size() >= sizeof(uint64_t)) {
    uint64_t size = llvm::support::endian::read64le(payload.data());
    objects.emplace_back(payload.substr(sizeof size, size));
    payload = payload.substr(sizeof size + size);
  }
  return objects;
}

void CacheEntry::store(const Objects &objects) const {
  if (path.empty())
    return;
  std::string payload;
  llvm::raw_string_ostream stream(payload);
  for (const std::string &object : objects) {
    llvm::support::endian::write<uint64_t>(stream, object.size(), llvm::endianness::little);
    stream << object;
  }
  SmallString<128> temporary;
  if (fs::createUniqueFile(path + "-%%%%%%%%", temporary, fs::owner_read | fs::owner_write))
    return;
  // LLVM's file streams end the process when a disk is full.
  std::ofstream file(temporary.c_str(), std::ios::binary);
  file << checksumOf(path, payload) << '\n' << payload;
  file.close();
  if (!file || fs::rename(temporary, path))
    (void)fs::remove(temporary);
  llvm::CachePruningPolicy policy;
  policy.MaxSizeBytes = maxCacheBytes;
  llvm::pruneCache(llvm::sys::path::parent_path(path), policy);
}

} // namespace mlir::ad
