#include "Model/Target.h"

#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/Threading.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/SubtargetFeature.h"

#include <unistd.h>

#include <map>
#include <mutex>

#define AD_FOR_EACH_PART(arch, apply)                                                              \
  apply(arch##TargetInfo) apply(arch##Target) apply(arch##TargetMC) apply(arch##AsmPrinter)
#define AD_DECLARE(part) extern "C" void LLVMInitialize##part();
#define AD_INITIALIZE(part) LLVMInitialize##part();
AD_FOR_EACH_PART(X86, AD_DECLARE)
AD_FOR_EACH_PART(AArch64, AD_DECLARE)

namespace mlir::ad::codegen {

const double cyclesPerTask = getenv("CPT") ? atof(getenv("CPT")) : 20000;

namespace {

const llvm::Target *lookUp(const llvm::Triple &triple) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    AD_FOR_EACH_PART(X86, AD_INITIALIZE)
    AD_FOR_EACH_PART(AArch64, AD_INITIALIZE)
  });
  std::string error;
  return llvm::TargetRegistry::lookupTarget(triple, error);
}

std::string hostFeatures() {
  std::vector<std::string> features;
  for (const auto &feature : llvm::sys::getHostCPUFeatures())
    features.push_back((feature.second ? "+" : "-") + feature.first().str());
  llvm::sort(features);
  return llvm::join(features, ",");
}

/// The C library may not know the size, and a huge cache is one that several cores share.
void readHostCache(int name, int64_t least, int64_t most, int64_t &bytes) {
  if (int64_t found = sysconf(name); found >= least)
    bytes = std::min(found, most);
}

llvm::Expected<Target> describe(const CodegenOptions &options) {
  llvm::Triple host(llvm::sys::getProcessTriple());
  llvm::Triple triple =
      options.triple.empty() ? host : llvm::Triple(llvm::Triple::normalize(options.triple));
  bool isX86 = triple.getArch() == llvm::Triple::x86_64;
  if (!(isX86 || triple.getArch() == llvm::Triple::aarch64) || !triple.isOSLinux())
    return llvm::createStringError("cannot compile for '" + options.triple +
                                   "': the targets are x86_64-linux-gnu and aarch64-linux-gnu");

  Target target{.triple = triple.normalize(), .cpu = options.cpu};
  if (target.cpu.empty() && triple.getArch() == host.getArch()) {
    // Asking the processor is slow in a virtual machine.
    static const std::string cpu = llvm::sys::getHostCPUName().str(), features = hostFeatures();
    target.cpu = cpu;
    target.features = features;
  } else if (target.cpu.empty()) {
    target.cpu = isX86 ? "x86-64-v3" : "generic";
  }
  auto subtarget = [&](llvm::StringRef cpu) {
    return std::unique_ptr<llvm::MCSubtargetInfo>(
        lookUp(triple)->createMCSubtargetInfo(triple, cpu, target.features));
  };
  if (!subtarget("")->isCPUStringValid(target.cpu) ||
      (isX86 && !subtarget(target.cpu)->checkFeatures("+64bit")))
    return llvm::createStringError("'" + target.cpu + "' is not a CPU for " + target.triple);

  std::unique_ptr<llvm::MCSubtargetInfo> info = subtarget(target.cpu);
  target.hasFMA = !isX86 || info->checkFeatures("+fma");
  target.hasMasks = isX86 && info->checkFeatures("+avx512vl,+avx512bw,+avx512dq");
  target.vectorBytes = target.hasMasks ? 64 : isX86 && info->checkFeatures("+avx") ? 32 : 16;
  target.vectorRegisters = target.hasMasks || !isX86 ? 32 : 16;
  // Every core with AVX-512 has at least this much.
  if (target.hasMasks)
    target.l2Bytes = 1 << 20;
  if (!target.features.empty()) {
    readHostCache(_SC_LEVEL1_DCACHE_SIZE, 16 << 10, 64 << 10, target.l1Bytes);
    readHostCache(_SC_LEVEL2_CACHE_SIZE, 256 << 10, 2 << 20, target.l2Bytes);
  }
  return target;
}

} // namespace

llvm::Expected<Target> Target::get(const CodegenOptions &options) {
  // Several passes ask, and LLVM is slow to describe a CPU.
  thread_local std::map<std::pair<std::string, std::string>, Target> known;
  auto found = known.find({options.triple, options.cpu});
  if (found == known.end()) {
    llvm::Expected<Target> described = describe(options);
    if (!described)
      return described;
    found = known.insert({{options.triple, options.cpu}, *described}).first;
  }
  Target target = found->second;
  target.threads =
      options.threads > 0 ? options.threads : llvm::hardware_concurrency().compute_thread_count();
  return target;
}

llvm::Error Target::checkRunsOnHost() const {
  // LLVM picks these instructions only for intrinsics that we never call, and virtual machines
  // often hide them.
  constexpr llvm::StringLiteral unused[] = {
      "aes",      "cldemote", "clflushopt", "clwb",     "clzero",    "enqcmd",
      "fsgsbase", "hreset",   "invpcid",    "kl",       "lwp",       "movdir64b",
      "movdiri",  "mwaitx",   "pconfig",    "pku",      "ptwrite",   "rdpid",
      "rdpru",    "rdrnd",    "rdseed",     "rtm",      "serialize", "sgx",
      "sha",      "sha2",     "shstk",      "tsxldtrk", "uintr",     "vaes",
      "waitpkg",  "wbnoinvd", "widekl",     "xsavec",   "xsaveopt",  "xsaves"};
  static const llvm::StringMap<bool> host = llvm::sys::getHostCPUFeatures();
  llvm::Triple parsed(triple);
  if (parsed.getArch() != llvm::Triple(llvm::sys::getProcessTriple()).getArch())
    return llvm::createStringError("this processor cannot run code for " + triple);
  // The host's own target lists the features that it has.
  if (!features.empty())
    return llvm::Error::success();
  std::unique_ptr<llvm::MCSubtargetInfo> info(
      lookUp(parsed)->createMCSubtargetInfo(parsed, cpu, features));
  std::vector<llvm::StringRef> missing;
  for (const llvm::SubtargetFeatureKV &feature : info->getEnabledProcessorFeatures())
    if (llvm::StringRef name = feature.Key; host.contains(name) && !host.lookup(name) &&
                                            !name.starts_with("amx") &&
                                            !llvm::is_contained(unused, name))
      missing.push_back(name);
  if (missing.empty())
    return llvm::Error::success();
  return llvm::createStringError("this processor cannot run code for '" + cpu + "': it lacks " +
                                 llvm::join(missing, ", "));
}

std::unique_ptr<llvm::TargetMachine> Target::createMachine() const {
  llvm::Triple parsed(triple);
  llvm::TargetOptions options;
  // A value that is computed twice must get the same bits both times.
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(lookUp(parsed)->createTargetMachine(
      parsed, cpu, features, options, llvm::Reloc::PIC_, llvm::CodeModel::Small));
}

} // namespace mlir::ad::codegen
