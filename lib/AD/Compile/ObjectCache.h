// Keeps machine code on disk between runs. Any fault costs only the time to compile again.

#ifndef AD_COMPILE_OBJECTCACHE_H
#define AD_COMPILE_OBJECTCACHE_H

#include "Objects.h"

namespace mlir::ad {

class CacheEntry {
public:
  CacheEntry(ModuleOp module, const Target &target, const CodegenOptions &options);
  std::optional<Objects> load() const;
  void store(const Objects &objects) const;

private:
  /// Empty if there is no folder that only this user can write.
  std::string path;
};

} // namespace mlir::ad

#endif // AD_COMPILE_OBJECTCACHE_H
