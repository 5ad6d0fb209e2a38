// One pass over .mlir text that finds what would crash or stall MLIR's recursive parser.
#include "dialects/hs/Program.h"
#include "dialects/hs/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using llvm::StringRef;

namespace hotshape::hs {
namespace {

constexpr StringRef kOpeners = "([{<", kClosers = ")]}>";
/// How much longer than the whole text an alias may be once it is written out.
constexpr size_t kMaxAliasGrowth = size_t{1} << 20;
/// MLIR reads a number in quadratic time, and makes room for all results up to the one named.
constexpr size_t kMaxDigits = 1000;
constexpr size_t kMaxResultDigits = 4;

bool isNamePart(char c) { return llvm::isAlnum(c) || c == '_' || c == '$' || c == '.'; }

class Screen {
public:
  Screen(StringRef text, StringRef fileName) : text_(text), rest_(text), fileName_(fileName) {}

  void run() {
    for (advance(); !next_.empty();) {
      previous_ = token_;
      token_ = next_;
      advance();
      visitToken();
      // MLIR looks for the end of such a body with no regard for comments.
      StringRef gap(token_.end(), next_.begin() - token_.end());
      if (top().isDialect && gap.find_first_of("()[]{}<>\"") != StringRef::npos)
        fail("a comment inside a type or attribute cannot hold brackets or quotes");
    }
  }

private:
  struct Bracket {
    char closer;
    /// Whether it lies in an affine expression, or in the body of a dialect's type or attribute.
    bool isAffine, isDialect;
    /// The depth at its start, and now: MLIR recurses once per operator of an affine expression.
    int firstDepth, depth;
  };

  struct Alias {
    int depth = 0;
    size_t length = 0;
  };

  [[noreturn]] void fail(const llvm::Twine &message) const {
    StringRef before = text_.take_front(token_.data() - text_.data());
    size_t column = before.size() - before.rfind('\n');
    throw Error((fileName_ + ":" + llvm::Twine(before.count('\n') + 1) + ":" + llvm::Twine(column) +
                 ": " + message)
                    .str());
  }

  void skipBlanks() {
    constexpr StringRef kBlanks(" \t\r\n\0", 5);
    for (rest_ = rest_.ltrim(kBlanks); rest_.starts_with("//"); rest_ = rest_.ltrim(kBlanks))
      rest_ = rest_.drop_until([](char c) { return c == '\n' || c == '\r'; });
  }

  void advance() {
    skipBlanks();
    size_t length = rest_.starts_with("->") ? 2 : 1;
    if (rest_.starts_with("\"")) {
      while ((length = rest_.find_first_of("\"\\", length)) < rest_.size() && rest_[length] != '"')
        length += 2;
      length = std::min(length, rest_.size()) + 1;
    } else if (!rest_.empty() && StringRef("#!%^").contains(rest_.front())) {
      length = rest_.find_if_not([](char c) { return isNamePart(c) || c == '-'; }, 1);
    } else if (!rest_.empty() && (isNamePart(rest_.front()) || rest_.front() == '@')) {
      length = rest_.find_if_not(isNamePart, 1);
    }
    next_ = rest_.take_front(length);
    rest_ = rest_.substr(next_.size());
  }

  static bool isDialectName(StringRef token) {
    return token.starts_with("#") || token.starts_with("!");
  }

  Bracket &top() { return brackets_.back(); }

  void reach(int depth) {
    if (depth > kMaxNesting)
      fail("the text nests more than " + llvm::Twine(kMaxNesting) + " levels, aliases included");
    if (defining_)
      defining_->depth = std::max(defining_->depth, depth);
  }

  void grow(size_t length) {
    if (defining_ && (defining_->length += length) > text_.size() + kMaxAliasGrowth)
      fail("an alias, written out, is over " + llvm::Twine(kMaxAliasGrowth) +
           " bytes longer than the whole text");
  }

  void visitToken() {
    grow(token_.size());
    isInResources_ |= previous_ == "-" && token_.starts_with("#");
    if (isInResources_ && token_.starts_with("\"0x"))
      checkAlignment();
    if (size_t kind = kOpeners.find(token_.front()); kind != StringRef::npos) {
      bool isAffine = top().isAffine || previous_ == "affine_map" || previous_ == "affine_set";
      bool isDialect = top().isDialect || (token_ == "<" && isDialectName(previous_));
      brackets_.push_back({kClosers[kind], isAffine, isDialect, top().depth + 1, top().depth + 1});
      reach(top().depth);
    } else if (kClosers.contains(token_.front())) {
      close();
    } else if (isDialectName(token_)) {
      visitAlias();
    } else if (token_.starts_with("%")) {
      defining_ = nullptr;
    } else if (top().isAffine) {
      top().depth = token_ == "," ? top().firstDepth : top().depth + 1;
      reach(top().depth);
    } else {
      visitWord();
    }
  }

  /// A resource starts with its alignment, and MLIR aborts if it cannot allocate with that.
  void checkAlignment() const {
    constexpr uint32_t kMaxAlignment = 1 << 16;
    uint32_t bytes = 0;
    if (token_.substr(3, 8).getAsInteger(16, bytes))
      return;
    if (uint32_t alignment = llvm::byteswap(bytes); alignment == 0 || alignment > kMaxAlignment)
      fail("a resource's alignment must be from 1 to " + llvm::Twine(kMaxAlignment));
  }

  /// `<` and `>` also compare, and then have no partner.
  void close() {
    while (token_ != ">" && top().closer == '>')
      brackets_.pop_back();
    if (top().closer == token_.front())
      brackets_.pop_back();
  }

  void visitAlias() {
    if (previous_.starts_with("%") &&
        token_.drop_front().take_while(llvm::isDigit).size() > kMaxResultDigits)
      fail("a result number has more than " + llvm::Twine(kMaxResultDigits) + " digits");
    if (brackets_.size() == 1 && next_ == "=") {
      defining_ = &aliases_[token_];
      return;
    }
    auto found = aliases_.find(token_);
    if (found == aliases_.end())
      return;
    if (defining_ == &found->second) // No alias names itself, so its definition has ended.
      defining_ = nullptr;
    reach(top().depth + found->second.depth);
    grow(found->second.length);
  }

  void visitWord() {
    if (llvm::isDigit(token_.front()) && token_.size() > kMaxDigits)
      fail("a number has more than " + llvm::Twine(kMaxDigits) + " digits");
    if (token_ == kVersionAttr && next_ == "=") {
      StringRef digits = rest_.ltrim().take_while(llvm::isDigit);
      if (int64_t version = 0; !digits.getAsInteger(10, version) && version > kVersion)
        fail(describeBadVersion(digits));
    }
    bool isOpName = llvm::isAlpha(token_.front()) ? token_.contains('.') && next_ != "="
                                                  : token_.front() == '"' && next_ == "(";
    if (isOpName && top().closer != ')' && ++ops_ > kMaxOps)
      fail("the program has more than " + llvm::Twine(kMaxOps) + " ops");
  }

  StringRef text_, rest_, fileName_;
  StringRef previous_, token_ = text_.take_front(0), next_;
  llvm::SmallVector<Bracket> brackets_ = {Bracket{}};
  llvm::StringMap<Alias> aliases_;
  Alias *defining_ = nullptr;
  int64_t ops_ = 0;
  bool isInResources_ = false;
};

} // namespace

std::string_view screenText(std::string_view text, std::string_view fileName) {
  StringRef clean = text;
  clean.consume_front("\xEF\xBB\xBF");
  if (clean.starts_with("ML\xEFR"))
    throw Error(std::string(fileName) + ": this is MLIR bytecode, and only text is read");
  Screen(clean, fileName).run();
  return text.substr(text.size() - clean.size());
}

} // namespace hotshape::hs
