// Mutates MLIR by words and lines. Changes of single bytes seldom get past the parser.

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <random>

using llvm::StringRef;

extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t maxSize);

namespace {

/// Each word of a group may stand for any other.
const std::vector<std::vector<StringRef>> kGroups = {
    {"f16", "bf16", "f32", "f64", "f80", "f8E5M2", "complex<f32>", "i1", "i32", "i128", "index"},
    {"0", "1", "2", "3", "7", "?", "-1", "4096", "4294967296", "9223372036854775807"},
    {"d0", "d1", "d2", "0", "d0 + d1", "d0 * 2", "d1 floordiv 2", "d0 mod 3", "1 - d0"},
    {"parallel", "reduction"},
    {"tensor", "vector", "memref"},
    {"arith.addf", "arith.subf", "arith.mulf", "arith.divf", "arith.maximumf", "arith.minnumf",
     "math.powf", "math.atan2", "ad.scale"},
    {"math.sin", "math.exp", "math.absf", "math.floor", "arith.negf", "ad.stop_gradient"},
    {"ad.jvp", "ad.vjp", "ad.grad", "ad.linearize", "ad.transpose", "ad.checkpoint", "func.call"}};

/// Splits text into names, numbers and single other characters.
std::vector<StringRef> splitWords(StringRef text) {
  auto isInName = [](char c) { return llvm::isAlnum(c) || StringRef("%@_.").contains(c); };
  std::vector<StringRef> words;
  for (; !text.empty(); text = text.drop_front(words.back().size())) {
    bool endsDimension =
        text[0] == 'x' && !words.empty() && (words.back() == "?" || llvm::isDigit(words.back()[0]));
    if (llvm::isDigit(text[0]))
      words.push_back(text.take_while(llvm::isDigit));
    else
      words.push_back(isInName(text[0]) && !endsDimension ? text.take_while(isInName)
                                                          : text.take_front());
  }
  return words;
}

class Mutator {
public:
  explicit Mutator(unsigned seed) : random(seed) {}

  bool chance(unsigned oneIn) { return random() % oneIn == 0; }

  std::string changeLine(StringRef text) {
    auto lines = llvm::to_vector(llvm::split(text, '\n'));
    StringRef &line = pick(lines), &other = pick(lines);
    if (chance(2))
      std::swap(line, other);
    else
      line = "";
    return llvm::join(lines, "\n");
  }

  /// A type must change everywhere for the program to stay valid, and an operand in one place.
  std::string changeWord(StringRef text) {
    std::vector<StringRef> words = splitWords(text);
    constexpr int kTries = 50;
    for (int attempt = 0; attempt < kTries; ++attempt) {
      StringRef &word = pick(words);
      std::vector<StringRef> others = getSubstitutes(word, words);
      if (others.empty())
        continue;
      StringRef old = word;
      word = pick(others);
      if (old[0] != '%' && old[0] != '@' && !chance(3))
        llvm::replace(words, old, StringRef(word));
      break;
    }
    return llvm::join(words, "");
  }

private:
  template <typename Range>
  Range::reference pick(Range &range) {
    return range[random() % range.size()];
  }

  static std::vector<StringRef> getSubstitutes(StringRef word, llvm::ArrayRef<StringRef> words) {
    std::vector<StringRef> others;
    if (word[0] == '%' || word[0] == '@')
      llvm::copy_if(words, std::back_inserter(others),
                    [&](StringRef w) { return w[0] == word[0]; });
    for (const std::vector<StringRef> &group : kGroups)
      if (llvm::is_contained(group, word) || (llvm::isDigit(word[0]) && group[0] == "0"))
        return group;
    return others;
  }

  std::minstd_rand random;
};

} // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t maxSize,
                                          unsigned seed) {
  Mutator mutator(seed);
  if (size == 0 || mutator.chance(8))
    return LLVMFuzzerMutate(data, size, maxSize);
  StringRef text(reinterpret_cast<const char *>(data), size);
  std::string changed = mutator.chance(8) ? mutator.changeLine(text) : mutator.changeWord(text);
  return changed.copy(reinterpret_cast<char *>(data), maxSize);
}
